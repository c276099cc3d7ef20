"""Times Tenon beside its peers in each kind of work, and sets each ratio against its target.

It prints the table and its cases, writes them as JSON, and draws a chart from that file. The exit
status is 1 if a result was wrong or a contender failed; a missed target is only reported.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from pathlib import Path

import machine
import table_chart
import table_text
from measurement import Measurement
from table_goals import FAILED, GOALS, NOT_RUN, Row, judged, on_this_cpu, unmeasured
from table_text import Results
from timing import keep_freed_memory

FORMAT_VERSION = 1


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=GOALS, default=list(GOALS), metavar="ROW", help="%(choices)s")
    add("--threads", type=positive, nargs="+", default=[1, 2], help="load and training: the most")
    add("--rounds", type=positive, help="turns that each contender gets; by default, the row's own")
    add(
        "--isa",
        choices=machine.PEER_LIMITS,
        default=os.environ.get("TENON_ISA") or None,
        help="holds Tenon and its peers to it; the report names those that could not be held",
    )
    add("--json", type=Path, default=Path("build/performance.json"), help="%(default)s")
    add("--chart", type=Path, default=Path("build/performance.svg"), help="%(default)s")
    add("--redraw", action="store_true", help="measure nothing: print and draw the JSON file")
    add("--models", type=Path, default=Path("build/models"), help="a cache folder")
    add("--cache", type=Path, default=Path("build/graphs"), help="where to keep the graph")
    add("--dgl", help="a Python that has DGL")
    add("--pyg", help="a Python that has pyg-lib")
    options = parser.parse_args()
    if options.isa not in (None, *machine.PEER_LIMITS):
        parser.error(f"TENON_ISA is {options.isa!r}; expected one of {list(machine.PEER_LIMITS)}")
    if not options.redraw and max(options.threads) > machine.core_count():
        parser.error(f"--threads asks for more than the {machine.core_count()} cores here")
    return options


class Table:
    def __init__(self, options: argparse.Namespace) -> None:
        limited_peers = machine.limit_libraries(options.isa)
        # The libraries read those limits as they load.
        import table_work

        import tenon

        if options.isa not in (None, *tenon.isas()):
            raise SystemExit(f"this CPU has no {options.isa}; it has {', '.join(tenon.isas())}")
        peers = dict.fromkeys(peer for name in options.rows for peer in GOALS[name].peers)
        versions = {peer: table_work.peer_version(peer, options) for peer in peers}
        self.options, self.work = options, table_work.WORK
        self.measured: dict[object, list[Measurement]] = {}
        self.results: Results = {
            "version": FORMAT_VERSION,
            "cpu": {
                "name": machine.cpu_name(),
                "cores": machine.core_count(),
                "instruction_sets": machine.instruction_sets(),
            },
            "isa": tenon.Context(threads=1).isa,
            "isa_is_forced": options.isa is not None,
            "limited_peers": limited_peers,
            "versions": {"Tenon": tenon.__version__, **{p: v for p, v in versions.items() if v}},
            "busy_cores": {},
            "rows": {},
        }

    def row(self, name: str) -> Row:
        has_vnni = machine.has_vnni(self.results["isa"], self.results["limited_peers"])
        goal = on_this_cpu(GOALS[name], has_vnni)
        goal, work = goal._replace(rounds=self.options.rounds or goal.rounds), self.work[name]
        if absent := [peer for peer in goal.peers if peer not in self.results["versions"]]:
            return unmeasured(goal, NOT_RUN, [f"{peer} is not installed" for peer in absent])
        if work not in self.measured:
            try:
                self.measured[work] = list(work(self.options, goal.rounds))
            except Exception as error:
                # A model that cannot be fetched, say, is no reason to lose the other rows.
                return unmeasured(goal, FAILED, [f"{type(error).__name__}: {error}"])
        if not self.measured[work]:
            return unmeasured(goal, NOT_RUN, ["it has no case for these thread counts"])
        return judged(goal, self.measured[work])


def measure(options: argparse.Namespace) -> None:
    table = Table(options)
    keep_freed_memory()
    for name in filter(options.rows.__contains__, GOALS):
        print(f"{name}: ", end="", file=sys.stderr, flush=True)
        start = time.perf_counter()
        table.results["busy_cores"][name] = round(machine.busy_cores(), 2)
        row = table.results["rows"][name] = table.row(name)
        print(f"{row['verdict']}, after {time.perf_counter() - start:.0f} s", file=sys.stderr)
        # After each row, so that an interrupted run leaves what it has.
        write(options.json, json.dumps(table.results, indent=1, allow_nan=False) + "\n")


def read(path: Path) -> Results:
    try:
        results = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    if not isinstance(results, dict) or results.get("version") != FORMAT_VERSION:
        raise SystemExit(f"{path} does not hold results of version {FORMAT_VERSION}")
    return results


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.partial")
    unfinished.write_text(text)
    unfinished.replace(path)


def main() -> None:
    options = parse_arguments()
    if not options.redraw:
        measure(options)
    results = read(options.json)
    print(table_text.markdown(results))
    write(options.chart, table_chart.svg(results))
    print(f"\nThe results are in {options.json}, and drawn in {options.chart}.", file=sys.stderr)
    sys.exit(any(row["verdict"] == FAILED for row in results["rows"].values()))


if __name__ == "__main__":
    main()
