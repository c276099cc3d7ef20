"""`tenon.compat.aidge` on Tenon's graphs. test_aidge_views.py has it on Aidge's."""

import re

import numpy as np
import pytest

import tenon
from tenon.compat import aidge

X = np.linspace(-1, 1, 32, dtype=np.float32)


def fork():
    graph = tenon.Graph()
    graph.add_input("x", "float32", [None])
    graph.add_constant("w", 2 * X)
    graph.add_node("Tanh", ["x"], ["t"], "a:1")
    graph.add_node("Exp", ["x"], ["e"], "b")
    graph.add_node("Mul", ["e", "w"], ["m"], "c")
    graph.add_node("Add", ["t", "m"], ["y"], "d")
    graph.add_output("y")
    return graph


@pytest.mark.parametrize("kind", [aidge.SequentialScheduler, aidge.ParallelScheduler])
def test_forward_and_backward(kind):
    scheduler = kind(fork())
    with pytest.raises(RuntimeError, match="needs a forward"):
        scheduler.backward()
    with pytest.raises(RuntimeError, match="2 tensors"):
        scheduler.forward(data=[X, X])
    (y,) = scheduler.forward(data=[X])
    np.testing.assert_allclose(y, np.tanh(X) + np.exp(X) * 2 * X, rtol=1e-5, atol=1e-6)
    gradients = scheduler.backward(loss_gradients={"y": X})
    np.testing.assert_allclose(gradients["w"], X * np.exp(X), rtol=1e-5)
    with pytest.raises(RuntimeError, match="kept"):
        scheduler.forward(False, [X[:1]])


def test_steps_in_both_spellings():
    graph = fork()
    scheduler = aidge.SequentialScheduler(graph)
    assert scheduler.graph_view() is graph
    for reset in (scheduler.resetScheduling, scheduler.reset_scheduling):
        with pytest.raises(IndexError):
            scheduler.get_static_scheduling()
        scheduler.generate_scheduling()
        elements = scheduler.get_static_scheduling(0)
        assert elements == scheduler.get_sequential_static_scheduling()
        assert (elements[0].type(), elements[-1].node.name(), elements[-1].late) == (
            "Producer",
            "d",
            3,
        )
        reset()
    scheduler.set_scheduling_policy(aidge.SchedulingPolicy.AsSoonAsPossible)
    scheduler.generate_scheduling()
    assert [element.early for element in scheduler.get_static_scheduling()] == [0, 0, 1, 1, 2, 3]
    graph.add_node("Neg", ["y"], ["z"])
    graph.add_output("z")
    assert scheduler.get_static_scheduling()[-1].name() == "z"


@pytest.mark.parametrize("kind", [aidge.Scheduler, aidge.ParallelScheduler])
def test_every_scheduler_lists_its_nodes_and_plans(kind):
    scheduler, policies = kind(fork()), aidge.SchedulingPolicy
    scheduler.generate_scheduling()
    slots = {element.node: element for element in scheduler.get_static_scheduling()}
    assert scheduler.get_sequential_static_scheduling() == list(slots)
    soonest = scheduler.get_sequential_static_scheduling(0, policies.AsSoonAsPossible)
    assert [slots[node].early for node in soonest] == [0, 0, 1, 1, 2, 3]
    latest = scheduler.get_sequential_static_scheduling(sorting=policies.AsLateAsPossible)
    assert [slots[node].late for node in latest] == [0, 1, 1, 2, 2, 3]
    with pytest.raises(RuntimeError, match=r"sorting is .*ShortestBranchFirst"):
        scheduler.get_sequential_static_scheduling(0, policies.ShortestBranchFirst)
    scheduler.connect_inputs([X])
    memory = scheduler.generate_memory()
    tanh, exp = (next(node for node in slots if node.name() == name) for name in ("a:1", "b"))
    assert memory.get_peak_usage() == 256 and memory.get_size(tanh) == memory.get_size(exp) == 128
    assert {memory.get_offset(tanh), memory.get_offset(exp)} == {0, 128}


def test_memory():
    scheduler = aidge.SequentialScheduler(fork())
    assert scheduler.generate_memory().get_peak_usage() == 0
    scheduler.generate_scheduling()
    with pytest.raises(RuntimeError, match='"x"'):
        scheduler.generate_memory()
    scheduler.connect_inputs([X])
    memory = scheduler.generate_memory()
    nodes = {node.name(): node for node in scheduler.get_sequential_static_scheduling()}
    assert memory.get_peak_usage() == 256 and memory.get_size(nodes["c"]) == 128
    assert {memory.get_offset(nodes["a:1"]), memory.get_offset(nodes["c"])} == {0, 128}
    assert memory.get_nb_planes(nodes["w"]) == 0
    assert scheduler.generate_memory(inc_producers=True).get_nb_planes(nodes["w"]) == 1


def test_diagrams(tmp_path):
    scheduler = aidge.SequentialScheduler(fork())
    scheduler.save_scheduling_diagram(tmp_path / "run")
    assert (tmp_path / "run.mmd").read_text(
        "utf-8"
    ) == "gantt\ndateFormat x\naxisFormat %Q µs\n\n\n"
    scheduler.forward(data=[X])
    scheduler.save_scheduling_diagram(tmp_path / "run")
    text = (tmp_path / "run_forward.mmd").read_text("utf-8")
    assert re.search(r"^a_1 \(Tanh#0\) :\d+, \d+$", text, re.M)
    scheduler.save_static_scheduling_diagram(tmp_path / "slots", ignore_producers=True)
    text = (tmp_path / "slots.mmd").read_text()
    assert text.endswith("d (Add#0) :milestone, 3, 3\n\n") and "Producer" not in text
    with pytest.raises(RuntimeError, match="absent"):
        scheduler.save_scheduling_diagram(tmp_path / "absent" / "run")
