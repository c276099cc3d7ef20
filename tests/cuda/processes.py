"""Runs code in a new interpreter, for what would spoil this one's driver."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path


def run_python(code, **switches):
    """Each keyword sets one of the emulator's variables."""
    environment = {f"TENON_EMULATOR_{name.upper()}": str(value) for name, value in switches.items()}
    here = Path(__file__).parent
    paths = [str(here), str(here.parent / "python"), os.environ.get("PYTHONPATH", "")]
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    return subprocess.run(
        [sys.executable, "-c", "import numpy as np, tenon\n" + textwrap.dedent(code)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )


def output_of(code, **switches):
    """What the code prints. It must succeed, and nothing may reach stderr."""
    result = run_python(code, **switches)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
