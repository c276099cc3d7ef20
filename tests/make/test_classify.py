"""The demo's C program against numpy, on a ResNet-50 with few channels and random weights."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

CLASSES = 12


def windows(x, size, stride):
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2])
    return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]


class Reference:
    """Draws each layer's weights as it comes to that layer."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.weights = {}

    def draw(self, name, low, high, shape):
        self.weights[name] = self.random.uniform(low, high, shape).astype(np.float32)
        return self.weights[name]

    def convolve(self, x, layer, channels, size=1, stride=1):
        bound = (3 / (len(x) * size * size)) ** 0.5
        shape = (channels, len(x), size, size)
        filters = self.draw(f"{layer}.convolution.weight", -bound, bound, shape)
        y = np.einsum("chwrs,kcrs->hwk", windows(x, size, stride), filters)
        y -= self.draw(f"{layer}.normalization.running_mean", -0.1, 0.1, channels)
        y /= np.sqrt(self.draw(f"{layer}.normalization.running_var", 0.5, 1.5, channels) + 1e-5)
        y *= self.draw(f"{layer}.normalization.weight", 0.5, 1.5, channels)
        y += self.draw(f"{layer}.normalization.bias", -0.1, 0.1, channels)
        return y.transpose(2, 0, 1)

    def bottleneck(self, x, stage, index):
        block = f"resnet.encoder.stages.{stage}.layers.{index}"
        width, stride = 4 + stage, 2 if stage > 0 and index == 0 else 1
        y = self.convolve(x, f"{block}.layer.0", width).clip(0)
        y = self.convolve(y, f"{block}.layer.1", width, 3, stride).clip(0)
        y = self.convolve(y, f"{block}.layer.2", 4 * width)
        if index == 0:
            x = self.convolve(x, f"{block}.shortcut", 4 * width, 1, stride)
        return (x + y).clip(0)

    def probabilities(self, photo):
        x = self.convolve(photo.astype(np.float64), "resnet.embedder.embedder", 8, 7, 2).clip(0)
        x = windows(x, 3, 2).max(axis=(3, 4))
        for stage, blocks in enumerate([3, 4, 6, 3]):
            for index in range(blocks):
                x = self.bottleneck(x, stage, index)
        features = x.mean(axis=(1, 2))
        # Scaled so that no class takes all the probability.
        bound = 2 / np.linalg.norm(features)
        scores = self.draw("classifier.1.weight", -bound, bound, (CLASSES, len(x))) @ features
        scores += self.draw("classifier.1.bias", -0.1, 0.1, CLASSES)
        return np.exp(scores) / np.exp(scores).sum()


@pytest.mark.parametrize("checker", ["", "valgrind -q --error-exitcode=1 --leak-check=full"])
def test_the_top_five_match_numpy(root, tmp_path, checker):
    if checker and not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed")
    reference = Reference()
    photo = reference.random.standard_normal((1, 3, 64, 48), np.float32)
    expected = reference.probabilities(photo[0])
    files = [tmp_path / name for name in ["model.safetensors", "labels.txt", "photo.npy"]]
    save_file(reference.weights, files[0])
    files[1].write_text("\n".join(f"class {index}" for index in range(CLASSES)))
    np.save(files[2], photo)

    command = [*checker.split(), root / "build/demo/classify", *files]
    lines = subprocess.check_output(command, text=True).splitlines()
    percents, labels = zip(*(line.split("%  ") for line in lines), strict=True)
    best = np.argsort(-expected)[:5]
    assert list(labels) == [f"class {index}" for index in best]
    np.testing.assert_allclose(np.array(percents, float), 100 * expected[best], atol=0.011)
