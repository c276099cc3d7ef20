"""Where the package's headers and library are, for programs that build against them."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# The file is named after its soname, which linked programs ask for, since a wheel holds no links.
_PACKAGED_LIBRARY = (
    _PACKAGE / "lib" / ("libtenon.dylib" if sys.platform == "darwin" else "libtenon.so.0")
)
_LIBRARY = os.environ.get("TENON_LIBRARY") or str(_PACKAGED_LIBRARY)
if os.path.dirname(_LIBRARY):
    # A bare name is left for the loader to search for.
    _LIBRARY = os.path.abspath(_LIBRARY)


def get_include() -> str:
    """The folder that holds `tenon.h` and `tenon.hpp`, for a compiler's `-I`."""
    packaged = _PACKAGE / "include"
    return str(packaged if packaged.is_dir() else _PACKAGE.parent.parent.parent / "include")


def get_library() -> str:
    """The path of the shared library that this package has loaded.

    Give it to the linker, with its folder as the rpath. An extension module that is imported after
    `tenon` needs no rpath, and shares the loaded library.
    """
    return _LIBRARY
