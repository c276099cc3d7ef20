"""A scheduler's diagrams, read back with other parsers."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import tenon

ODD = 'title a:b\n<i>&"%%{x}\x01'
INPUTS = {"x": np.ones(100, np.float32)}


def scheduler_of(**options):
    graph = tenon.Graph()
    graph.add_input("x", "float32", [100])
    graph.add_node("Exp", ["x"], ["a"])
    graph.add_node("Exp", ["a"], ["b"])
    graph.add_node("Tanh", ["x"], [ODD])
    graph.add_node("Add", ["b", ODD], ["y"])
    graph.add_output("y")
    return tenon.Scheduler(graph, fuse=False, **options)


def text_of(scheduler, diagram, folder):
    scheduler.save_diagram(diagram, folder / "diagram")
    return (folder / "diagram").read_text(encoding="utf-8")


def test_the_static_chart_has_each_entrys_slots(tmp_path):
    scheduler = scheduler_of(order="latest")
    scheduler.generate()
    lines = text_of(scheduler, "static_gantt", tmp_path).split("\n")
    assert lines[:4] == ["gantt", "dateFormat x", "axisFormat %Q", ""]
    assert sorted(lines[4:-2]) == [
        '_title a_b__i_&"__{x}_ (Tanh#0) :1, 2',
        "a (Exp#0) :milestone, 1, 1",
        "b (Exp#1) :milestone, 2, 2",
        "x (Input#0) :milestone, 0, 0",
        "y (Add#0) :milestone, 3, 3",
    ]


def test_the_measured_chart_starts_at_zero(tmp_path):
    scheduler = scheduler_of(timing=True)
    header = "gantt\ndateFormat x\naxisFormat %Q µs\n\n"
    assert text_of(scheduler, "gantt", tmp_path) == header + "\n"
    scheduler.forward(INPUTS)
    spans = re.findall(r"^[^:\n]+ :(\d+), (\d+)$", text_of(scheduler, "gantt", tmp_path), re.M)
    times = [int(time) for span in spans for time in span]
    assert len(spans) == 4 and times[0] == 0 and times == sorted(times)


def test_the_trace_has_the_timings(tmp_path):
    scheduler = scheduler_of(timing=True)
    scheduler.forward(INPUTS)
    events = json.loads(text_of(scheduler, "chrome_trace", tmp_path))["traceEvents"]
    assert {event["name"] for event in events} == {"a", "b", ODD, "y"}
    ends = [timing.end_seconds * 1e6 for timing in scheduler.timings()]
    assert [event["ts"] + event["dur"] for event in events] == pytest.approx(ends)


def test_the_picture_has_a_box_for_each_allocation(tmp_path):
    scheduler = scheduler_of()
    scheduler.plan()
    root = ElementTree.fromstring(text_of(scheduler, "svg", tmp_path))
    tags = {element.tag.split("}")[1] for element in root.iter()}
    assert tags == {"svg", "style", "rect", "text", "title", "path"}
    boxes = root.findall("*[@class='value']")
    allocations = scheduler.allocations()
    assert len(boxes) == len(allocations) > 1
    for box, allocation in zip(boxes, allocations):
        name = re.sub("[\n\x01]", "\ufffd", allocation.name)
        assert box[0].text == f"{name}: {allocation.size} bytes at offset {allocation.offset}"


def test_a_diagram_that_cannot_be_drawn_leaves_the_old_file(tmp_path):
    scheduler, path = scheduler_of(), tmp_path / "old"
    path.write_text("old")
    for diagram, message in [("svg", "no plan"), ("gantt", "timing"), ("png", "'png'")]:
        with pytest.raises(tenon.InvalidArgumentError, match=message):
            scheduler.save_diagram(diagram, path)
    with pytest.raises(tenon.FileError, match="absent"):
        scheduler.save_diagram("static_gantt", tmp_path / "absent" / "file")
    assert path.read_text() == "old"
