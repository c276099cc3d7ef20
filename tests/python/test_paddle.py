"""Models that Paddle wrote, against its own answers. `make paddles` installs the two Paddles."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tenon
import tenon.compat.fastdeploy as fd

HERE = Path(__file__).parent
VERSIONS = {".pdmodel": 2, ".json": 3}
# The file cannot be imported without Paddle.
NETWORKS = re.findall(
    r"^@case\(.*?^(?:class|def) (\w+)", (HERE / "paddle_networks.py").read_text(), re.M | re.S
)


@pytest.fixture(scope="module", params=VERSIONS)
def written(request, tmp_path_factory):
    """Gives the path of a network's model file, in one of the formats."""
    python = HERE.parents[1] / f"build/paddle{VERSIONS[request.param]}-venv/bin/python"
    if not python.exists():
        pytest.skip("needs Paddle, which `make paddles` installs")
    folder = tmp_path_factory.mktemp("paddle")
    command = [python, HERE / "paddle_writer.py", folder]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    yield lambda name: folder / name / f"inference{request.param}"
    shutil.rmtree(folder)


def parameters_of(model):
    return model.with_suffix(".pdiparams")


def arrays(model, name):
    with np.load(model.with_name(f"{name}.npz")) as file:
        return dict(file)


def assert_answers(session, model, run=0):
    results = session.run(arrays(model, f"inputs{run}"))
    expected = arrays(model, f"outputs{run}")
    assert list(results) == list(expected)
    for name, answer in expected.items():
        size = np.abs(answer[np.isfinite(answer)].astype(float)).max(initial=0)
        np.testing.assert_allclose(results[name], answer, 0, 2e-5 * size, err_msg=name, strict=True)


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "Unknown"])
def test_a_network_matches_paddle_at_two_shapes(written, name):
    session = tenon.Session(written(name))
    assert_answers(session, written(name), 0)
    assert_answers(session, written(name), 1)


def test_inputs_and_outputs_are_as_the_model_declares(written):
    session = tenon.Session(written("mobilenet_v3"))
    assert session.inputs == (tenon.ValueInfo("x0", "float32", (None, 3, None, None)),)
    assert [(output.dtype, output.shape) for output in session.outputs] == [("float32", (None, 10))]


def test_norms_and_activations_take_no_steps_of_their_own(written):
    for name in ("resnet18", "mobilenet_v3", "TextDetector"):
        steps = tenon.Session(written(name)).profile(arrays(written(name), "inputs0"))
        leading = {step.op_type.split("+")[0] for step in steps}
        assert not leading & {"BatchNormalization", "HardSwish", "Relu"}, name


def test_every_way_to_name_a_model(written, tmp_path):
    model = written("TextDetector")
    renamed = shutil.copy(model, tmp_path / "__model__")
    for graph in (
        tenon.Graph.load(str(model.parent)),
        tenon.Graph.load_paddle(model.parent),
        tenon.Graph.load_paddle(renamed, parameters_of(model)),
        tenon.Graph.load_paddle(model.read_bytes(), bytearray(parameters_of(model).read_bytes())),
    ):
        assert_answers(tenon.Session(graph), model)
    weightless = written("Pools")
    assert_answers(tenon.Session(tenon.Graph.load_paddle(weightless.read_bytes())), weightless)
    with pytest.raises(tenon.InvalidTypeError, match="parameters is of type bytes"):
        tenon.Graph.load_paddle(model, b"")


def test_fastdeploy_runs_it_from_paths_and_from_buffers(written):
    model = written("AnchorFreeDetector")
    named, given = fd.RuntimeOption(), fd.RuntimeOption()
    named.set_model_path(str(model), str(parameters_of(model)))
    given.set_model_buffer(model.read_bytes(), parameters_of(model).read_bytes())
    given.paddle_infer_option.enable_fixed_size_opt = True
    for runtime in (fd.Runtime(named), fd.Runtime(given)):
        for run in (0, 1):
            results = runtime.infer(arrays(model, f"inputs{run}"))
            boxes, *_ = arrays(model, f"outputs{run}").values()
            np.testing.assert_allclose(results[0], boxes, 0, 1e-3)


def test_a_folder_must_hold_one_model(written, tmp_path):
    model = written("TextDetector")
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(tenon.FileError, match="no Paddle model in it"):
        tenon.Session(tmp_path)
    shutil.copy(model, tmp_path)
    with pytest.raises(tenon.FileError, match=r"inference\.pdiparams: cannot read it"):
        tenon.Session(tmp_path)
    shutil.copy(parameters_of(model), tmp_path)
    assert_answers(tenon.Session(tmp_path), model)
    (tmp_path / "second.pdmodel").touch()
    with pytest.raises(tenon.InvalidArgumentError, match=r"several models.*second\.pdmodel"):
        tenon.Session(tmp_path)


def test_unknown_operators_are_refused_together(written):
    with pytest.raises(tenon.UnsupportedError, match=r"operators: digamma, lgamma \(2 nodes\)$"):
        tenon.Session(written("Unknown"))


def test_parameters_must_fit_the_model(written):
    model = written("TextDetector")
    own = parameters_of(model).read_bytes()
    for parameters, fault in [
        (parameters_of(written("resnet18")).read_bytes(), r"float32 \[64\], but the model expects"),
        (own + own, rf"{len(own)} bytes follow the model's \d+ parameters"),
        (own[:-1], "parameter .*: the file is truncated"),
        (b"\x01" + own[1:], "version 1; expected 0"),
        (b"", "it is empty; expected a Paddle model's parameters"),
        (model.read_bytes(), "it is a Paddle model; expected a Paddle model's parameters"),
    ]:
        with pytest.raises(tenon.InvalidDataError, match=f"^the parameters in memory: .*{fault}"):
            tenon.Graph.load_paddle(model.read_bytes(), parameters)


def test_files_of_other_kinds_are_named(written):
    model = written("TextDetector")
    with pytest.raises(tenon.InvalidDataError, match=r"parameters; expected a Paddle model$"):
        tenon.Graph.load_paddle(parameters_of(model), model)
    with pytest.raises(
        tenon.InvalidDataError, match="it is a Paddle model; expected an ONNX model"
    ):
        tenon.Session(model.read_bytes())
    with pytest.raises(tenon.InvalidDataError, match="it is JSON, but not a Paddle model"):
        tenon.Graph.load_paddle(b"{}")


def test_a_truncated_file_is_refused(written):
    model = written("SsdHead")
    text, parameters = model.read_bytes(), parameters_of(model).read_bytes()
    for size in range(0, len(text) * 9 // 10, len(text) // 40):
        with pytest.raises(tenon.InvalidDataError):
            tenon.Graph.load_paddle(text[:size], parameters)
    for size in range(1, len(parameters), 37):
        with pytest.raises(tenon.InvalidDataError, match="truncated"):
            tenon.Graph.load_paddle(text, parameters[:size])


def damaged(text, random):
    """Changes a byte, or in JSON a number, so that most of the file still reads."""
    if text.startswith(b"{"):
        numbers = list(re.finditer(rb"(?<=[\[,:])-?\d+(?=[\],}])", text))
        found = numbers[random.integers(len(numbers))]
        value = json.dumps(int(random.choice([-(2**63), -7, -1, 0, 1, 3, 2**63 - 1]))).encode()
        return text[: found.start()] + value + text[found.end() :]
    changed = bytearray(text)
    changed[random.integers(len(text))] = random.choice([0, 1, 3, 127, 255])
    return changed


@pytest.mark.parametrize("name", ["Recurrences", "Shapes", "SsdHead", "YoloHead", "Pools"])
def test_damage_never_gives_an_internal_error(written, name):
    model, random, refusals = written(name), np.random.default_rng(0), 0
    text, weights = model.read_bytes(), parameters_of(model)
    parameters = weights.read_bytes() if weights.exists() else b""
    for _ in range(40):
        try:
            graph = tenon.Graph.load_paddle(damaged(text, random), parameters)
            tenon.Session(graph, memory_limit_bytes=1 << 26).run(arrays(model, "inputs0"))
        except tenon.Error as error:
            assert not isinstance(error, tenon.InternalError)
            refusals += 1
    assert refusals > 0
