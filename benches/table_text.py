"""The table's results as Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from table_goals import NOT_RUN, Row

Results = dict[str, Any]
"""All that the JSON file holds."""

# Threads that wait for each other by spinning slow down many times over when one loses its core.
MOST_BUSY_CORES = 0.25


def markdown(results: Results) -> str:
    rows = results["rows"].values()
    parts = ["\n".join(setting(results)), table(list(map(summary, rows)), text_columns=2)]
    for row in rows:
        parts.append(f"### {row['work']}, against {against(row)}")
        if row["notes"]:
            parts.append("\n".join(f"- {' '.join(note.split())}" for note in row["notes"]))
        if row["cases"]:
            parts.append(f"Rounds: {row['rounds']}. Each time is in ms per {row['unit']}.")
            parts.append(table(list(cases(row)), text_columns=1))
    return "\n\n".join(parts)


def setting(results: Results) -> Iterator[str]:
    cpu, versions = results["cpu"], results["versions"]
    yield f"{cpu['name']}; {cpu['cores']} cores; {' '.join(cpu['instruction_sets'])}."
    peers = [f", {name} {version}" for name, version in versions.items() if name != "Tenon"]
    yield f"Tenon {versions['Tenon']} ({results['isa']}){''.join(peers)}."
    if results["isa_is_forced"]:
        held = ["Tenon", *(name for name in versions if name in results["limited_peers"])]
        free = [name for name in versions if name not in held]
        yield f"Held to {results['isa']}: {', '.join(held)}. Not held: {', '.join(free) or 'none'}."
    if busy := [name for name, cores in results["busy_cores"].items() if cores > MOST_BUSY_CORES]:
        yield f"The CPU had other work, so these rows mean little: {', '.join(busy)}."


def against(row: Row) -> str:
    *others, last = row["peers"]
    best = "faster" if len(others) == 1 else "fastest"
    return f"the {best} of {', '.join(others)} and {last}" if others else str(last)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def target(row: Row) -> str:
    return f"{row['target']:g}x" + (f", none under {row['floor']:g}x" if row["floor"] else "")


def summary(row: Row) -> dict[str, str]:
    reason = f": {'; '.join(row['notes'])}" if row["verdict"] == NOT_RUN else ""
    return {
        "Work": row["work"],
        "Against": against(row),
        "Ratio": times(row["ratio"]),
        "Worst": times(row["worst"]),
        "Target": target(row),
        "Verdict": row["verdict"] + reason,
    }


def cases(row: Row) -> Iterator[dict[str, str]]:
    names = dict.fromkeys(name for case in row["cases"] for name in case["seconds"])
    for case in row["cases"]:
        seconds, errors = case["seconds"], case["errors"]
        yield {
            "Case": case["name"],
            "Threads": str(case["threads"]),
            **{name: f"{seconds[name] * 1e3:.2f}" if name in seconds else "" for name in names},
            "Ratio": times(case["ratio"]),
            "Errors, in that order": ", ".join(error(errors.get(name)) for name in names),
        }


def error(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:.0e}" if 0 < value < 1e-3 else f"{value:.3g}"


def table(records: list[dict[str, str]], text_columns: int) -> str:
    """Its columns are padded, to be read in a terminal too. The first few align to the left."""
    widths = [max(3, len(title), *(len(one[title]) for one in records)) for title in records[0]]

    def line(cells: Iterable[str]) -> str:
        padded = (
            cell.ljust(width) if column < text_columns else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths))
        )
        return f"| {' | '.join(padded)} |"

    rule = ("-" * (w - 1) + ("-" if i < text_columns else ":") for i, w in enumerate(widths))
    return "\n".join([line(records[0]), line(rule), *(line(one.values()) for one in records)])
