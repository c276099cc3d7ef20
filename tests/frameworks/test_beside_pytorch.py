"""Tenon and PyTorch at work in one process, each with its own threads."""

import subprocess
import sys

import pytest

pytest.importorskip("torch")

PROGRAM = """
from concurrent.futures import ThreadPoolExecutor

torch.set_num_threads(2)
torch.manual_seed(0)
x, w = torch.randn(2, 16, 24, 24), torch.randn(16, 16, 3, 3)
graph = tenon.Graph()
graph.add_input("x", "float32", list(x.shape))
graph.add_constant("w", w)
graph.add_node("Conv", ["x", "w"], ["y"])
graph.add_output("y")
session = tenon.Session(graph, threads=2)

def on_tenon():
    return torch.from_dlpack(session.run({"x": x})["y"])

def on_torch():
    return torch.nn.functional.conv2d(x, w)

expected = on_torch()
with ThreadPoolExecutor(4) as threads:
    for result in threads.map(lambda run: run(), [on_tenon, on_torch] * 100):
        torch.testing.assert_close(result, expected, rtol=0, atol=1e-3)

class Results(torch.utils.data.Dataset):
    __len__ = lambda self: 4
    __getitem__ = lambda self, index: on_tenon()

loader = torch.utils.data.DataLoader(Results(), None, num_workers=2, multiprocessing_context="fork")
assert sum(torch.allclose(result, expected, atol=1e-3) for result in loader) == 4
assert torch.get_num_threads() == 2 and torch.tensor(1e-40) * 1 > 0
"""


@pytest.mark.quick
@pytest.mark.parametrize("imports", ["tenon, torch", "torch, tenon"])
def test_both_compute_at_once_and_in_forked_workers(imports):
    subprocess.run([sys.executable, "-c", f"import {imports}\n{PROGRAM}"], check=True, timeout=120)
