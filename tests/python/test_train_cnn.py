"""The C example that trains, on data from files. tests/c/run.sh runs it on its own data."""

import subprocess

import c_programs
import numpy as np
import pytest

import tenon


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return c_programs.build("examples-c/train_cnn.c", tmp_path_factory.mktemp("train_cnn"))


def run(program, folder, images, labels):
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", labels)
    command = [program, "weights.safetensors", "images.npy", "labels.npy", "3"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_it_learns_which_channel_is_brightest(program, tmp_path):
    random = np.random.default_rng(0)
    images, labels = (
        random.standard_normal((203, 3, 14, 10), np.float32),
        random.integers(0, 3, 203),
    )
    images[np.arange(203), labels] += 0.5
    lines = run(program, tmp_path, images, labels).stdout.splitlines()
    assert len(lines) == 4 and float(lines[-1].split()[-1].rstrip("%")) >= 90
    weights = tenon.load_safetensors(tmp_path / "weights.safetensors")
    assert weights["first.filters"].shape == (8, 3, 3, 3) and weights["head.bias"].any()


def test_it_refuses_labels_that_do_not_fit(program, tmp_path):
    result = run(program, tmp_path, np.zeros((40, 1, 8, 8), np.float32), np.zeros(39, np.int64))
    assert result.returncode == 1 and "a label for each" in result.stderr
