"""Points the package at the library that cargo built last, unless TENON_LIBRARY names one."""

import os
from pathlib import Path

BUILT = list((Path(__file__).parents[2] / "target").glob("*/libtenon.so"))
if BUILT:
    os.environ.setdefault("TENON_LIBRARY", str(max(BUILT, key=os.path.getmtime)))
