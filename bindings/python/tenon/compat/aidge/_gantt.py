"""Mermaid charts with a line for each of Aidge's nodes, which may be several of Tenon's."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..._errors import FileError

_SYNTAX = re.compile("[\x00-\x1f\x7f-\x9f:;%<>\u2028\u2029]")
_COMMAND = re.compile(
    r"\s*(acc|axisformat|call|click|dateformat|excludes|gantt|href|includes|inclusiveenddates"
    r"|section|tickinterval|title|todaymarker|topaxis|week|\d...-)",
    re.IGNORECASE,
)


class DiagramError(FileError, RuntimeError):
    """A diagram cannot be written."""


def save(path: str, axis: str, tasks: Iterable[tuple[Any, str]], ignore_producers: bool) -> None:
    """`tasks` has each line's node, and its text after the colon."""
    lines = ["gantt", "dateFormat x", f"axisFormat {axis}", ""]
    ranks: dict[str, dict[Any, int]] = {}
    for node, times in tasks:
        of_type = ranks.setdefault(node.type(), {})
        label = f"{node.name()} ({node.type()}#{of_type.setdefault(node, len(of_type))})"
        if not (ignore_producers and node.type() == "Producer"):
            lines.append(
                f"{'_' if _COMMAND.match(label) else ''}{_SYNTAX.sub('_', label)} :{times}"
            )
    _replace(Path(path), "\n".join(lines) + "\n\n")


def _replace(path: Path, text: str) -> None:
    temporary = path.with_name(f".tenon-{uuid.uuid4().hex}")
    try:
        temporary.write_text(text, encoding="utf-8")
        os.replace(temporary, path)
    except OSError as error:
        if os.path.exists(temporary):
            temporary.unlink()
        raise DiagramError(f"{path}: cannot write it: {error.strerror}") from None
