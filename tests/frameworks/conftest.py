"""What the tests of the real frameworks share."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples-python"


@pytest.fixture
def cora():
    """The file that TENON_CORA names. examples-c/train_graphsage.c says how to write it."""
    if not os.environ.get("TENON_CORA"):
        pytest.skip("TENON_CORA names no safetensors file of Cora")
    return Path(os.environ["TENON_CORA"])


@pytest.fixture
def accuracy_of():
    """Runs a GraphSAGE example as a user would, and gives the accuracy that it prints."""

    def run(example, *arguments):
        command = [sys.executable, EXAMPLES / example, *map(str, arguments)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=900)
        return float(re.search(r"Test accuracy: ([\d.]+)%", output.stdout)[1]) / 100

    return run
