"""The verdicts, text and chart of `make bench-all`, on made-up times."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import inference
import numpy as np
import pytest
import table
import table_chart
import table_goals
import table_text
import timing
from measurement import Measurement
from table_goals import GOALS, judged

import tenon


def case(ratio, **problems):
    seconds = {"Tenon": 1.0, "ONNX Runtime": 99.0, "OpenVINO": ratio, "ncnn": 0.1}
    return Measurement("net", 1, seconds, problems=problems)


def results_of(**rows):
    return {
        "version": 1,
        "cpu": {"name": "<Fast & Co>", "cores": 2, "instruction_sets": ["avx2"]},
        "isa": "avx2",
        "isa_is_forced": True,
        "limited_peers": ["OpenVINO", "PyTorch"],
        "versions": {"Tenon": "1", "ONNX Runtime": "2", "OpenVINO": "3"},
        "busy_cores": {"a": 0.02, "b": 1.0},
        "rows": rows,
    }


def test_a_library_that_asks_the_cpu_sees_only_the_set_that_it_is_held_to():
    program = """
import machine, os
held = machine.limit_libraries("avx2")
del os.environ["TENON_ISA"]
import tenon
print("ONNX Runtime" in held, *tenon.isas())
"""
    folder = Path(table.__file__).parent
    if "avx512" not in tenon.isas():
        pytest.skip("this CPU has nothing to hide")
    is_held, *isas = subprocess.check_output([sys.executable, "-c", program], cwd=folder).split()
    if is_held != b"True":
        pytest.skip("this machine cannot make CPUID fault")
    assert isas == [b"portable", b"avx2"]


def test_contenders_take_turns():
    clock = partial(next, iter(range(6)))
    assert timing.take_turns({"a": clock, "b": clock}, 3) == {"a": [0, 2, 4], "b": [1, 3, 5]}


@pytest.mark.parametrize(
    ("ratios", "mean", "verdict"),
    [((1, 4), 2, "met"), ((1, 1.44), 1.2, "missed"), ((0.9, 10), 3, "missed")],
)
def test_a_row_needs_its_mean_and_its_floor_against_its_own_peers(ratios, mean, verdict):
    row = judged(GOALS["classifiers"], [case(ratio) for ratio in ratios])
    assert (row["ratio"], row["worst"], row["verdict"]) == (pytest.approx(mean), ratios[0], verdict)


def test_a_problem_fails_only_the_rows_of_that_peer():
    cases = [case(2), case(2, ncnn="it broke")]
    assert judged(GOALS["classifiers"], cases)["verdict"] == "met"
    row = judged(GOALS["ncnn"], cases)
    assert (row["verdict"], row["ratio"], row["notes"]) == (
        "failed",
        None,
        ["ncnn on net: it broke"],
    )


def test_int8_has_a_higher_target_with_vnni():
    targets = [table_goals.on_this_cpu(GOALS["int8"], vnni).target for vnni in (False, True)]
    assert targets == [1, 1.15]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x * 1.004, "its error is 0.004"),
        (lambda x: x * np.nan, "its error is nan"),
        (lambda x: x[None], "shapes"),
        (lambda x: x[5], "IndexError"),
    ],
)
@pytest.mark.parametrize("culprit", ["Tenon", "OpenVINO"])
def test_every_engines_outputs_are_checked(culprit, wrong, message):
    def engine(answer):
        return lambda: lambda *_: lambda feeds: answer(feeds["x"])

    engines = dict.fromkeys(["Tenon", "ONNX Runtime", "OpenVINO"], engine(np.copy))
    job = inference.Job("net", None, [{"x": np.ones(3)}], 1, burst_seconds=0)
    found = inference.measure(job, {**engines, culprit: engine(wrong)}, rounds=1)
    assert list(found.problems) == [culprit] and message in found.problems[culprit]
    row = judged(GOALS["classifiers"], [found])
    assert row["verdict"] == "failed" and json.dumps(row, allow_nan=False)


def test_the_chart_has_a_logarithmic_bar_for_each_measured_row_and_escapes_its_text():
    absent = table_goals.unmeasured(GOALS["ncnn"], "not run", ["ncnn is not installed"])
    twice, fourfold = (judged(GOALS["ocr"], [case(ratio)]) for ratio in (2, 4))
    results = results_of(a=twice, b=fourfold, c=absent)
    chart = ElementTree.fromstring(table_chart.svg(results))
    _, short, long = (float(bar.get("width")) for bar in chart.findall("{*}rect"))
    assert long == pytest.approx(2 * short, abs=0.2)
    words = "".join(chart.itertext())
    assert "<Fast & Co>" in words and "4.00x, met" in words and "not run" in words
    text = table_text.markdown(results)
    assert "these rows mean little: b." in text
    assert "not run: ncnn is not installed" in text
    assert "Held to avx2: Tenon, OpenVINO. Not held: ONNX Runtime." in text


def test_the_command_redraws_a_file_of_its_own_version(tmp_path):
    path, chart = tmp_path / "results.json", tmp_path / "chart.svg"

    def redraw(results):
        path.write_text(json.dumps(results))
        command = [sys.executable, table.__file__, "--redraw", "--json", path, "--chart", chart]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    refused = redraw({"version": 2})
    assert refused.returncode == 1 and "version 1" in refused.stderr and not chart.exists()
    missed = redraw(results_of(ocr=judged(GOALS["ocr"], [case(1.25)])))
    assert missed.returncode == 0 and "1.25x" in missed.stdout and "missed" in chart.read_text()
    assert redraw(results_of(ocr=judged(GOALS["ocr"], [case(2, Tenon="wrong")]))).returncode == 1
