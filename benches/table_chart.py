"""The table's results as an SVG chart: a bar for each row, on a logarithmic scale."""

from __future__ import annotations

import math
import textwrap
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from table_goals import MET, Row
from table_text import Results, against, setting, target, times

WIDTH, MARGIN, TOP, ROW_HEIGHT, LINE_HEIGHT = 960, 16, 84, 42, 16
PLOT_LEFT, PLOT_RIGHT = 315, 775
# As many characters of the small type as fit across.
LINE_LENGTH = 140
INK, FAINT, GRID = "#1f2328", "#59636e", "#dde1e6"
# Blue and orange, which stay apart for colour-blind readers.
MET_COLOUR, MISSED_COLOUR = "#8db9e8", "#f5b971"
TICKS = (0.125, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 20, 50)
KEY = "A bar is a geometric mean, a dot is one case, and a stroke is the target."


class Chart:
    def __init__(self, rows: list[Row], footnotes: list[str]) -> None:
        ratios = [1, *(row["target"] for row in rows), *(r for row in rows for r in dots(row))]
        self.low, self.high = min(ratios) / 1.1, max(ratios) * 1.1
        self.bottom = TOP + ROW_HEIGHT * len(rows)
        height = self.bottom + 2 * MARGIN + LINE_HEIGHT * len(footnotes)
        size = {"width": str(WIDTH), "height": str(height), "viewBox": f"0 0 {WIDTH} {height}"}
        font = {"font-family": "Helvetica, Arial, sans-serif", "fill": INK}
        self.root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **size, **font})
        # Without a ground of its own, it could not be read on a dark page.
        self.add("rect", width=WIDTH, height=height, fill="white")
        self.text(MARGIN, 26, "How many times as fast Tenon is", font_size=16, font_weight="bold")
        self.note(MARGIN, 46, KEY)
        self.draw_scale()
        for index, row in enumerate(rows):
            self.draw_row(row, TOP + ROW_HEIGHT * (index + 0.5))
        for index, line in enumerate(footnotes):
            self.note(MARGIN, self.bottom + 24 + LINE_HEIGHT * index, line)

    def add(self, tag: str, **attributes: float | str) -> Element:
        written = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for name, value in attributes.items()
        }
        return SubElement(self.root, tag, written)

    def text(self, x: float, y: float, words: str, **style: float | str) -> None:
        self.add("text", x=x, y=y, **{"font_size": 13, **style}).text = words

    def note(self, x: float, y: float, words: str, **style: str) -> None:
        self.text(x, y, words, font_size=11, fill=FAINT, **style)

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT)

    def draw_scale(self) -> None:
        for tick in TICKS:
            if self.low <= tick <= self.high:
                x, colour = self.x(tick), FAINT if tick == 1 else GRID
                self.add("line", x1=x, x2=x, y1=TOP, y2=self.bottom, stroke=colour)
                self.note(x, TOP - 6, f"{tick:g}x", text_anchor="middle")

    def draw_row(self, row: Row, y: float) -> None:
        self.text(MARGIN, y - 2, row["work"])
        self.note(MARGIN, y + 12, f"against {against(row)}")
        verdict = ", ".join(filter(None, [times(row["ratio"]), row["verdict"]]))
        self.text(PLOT_RIGHT + MARGIN, y - 2, verdict, font_weight="bold")
        self.note(PLOT_RIGHT + MARGIN, y + 12, f"for {target(row)}")
        if row["ratio"] is not None:
            left, right = sorted([self.x(1), self.x(row["ratio"])])
            colour = MET_COLOUR if row["verdict"] == MET else MISSED_COLOUR
            self.add("rect", x=left, y=y - 9, width=right - left, height=18, fill=colour)
        # Dots take three heights in turn, so that close ones can be told apart.
        for index, ratio in enumerate(dots(row)):
            self.add("circle", cx=self.x(ratio), cy=y + (0, -5, 5)[index % 3], r=2, fill=FAINT)
        x = self.x(row["target"])
        self.add("line", x1=x, x2=x, y1=y - 14, y2=y + 14, stroke=INK, stroke_width=2)


def dots(row: Row) -> list[float]:
    return sorted(case["ratio"] for case in row["cases"] if case["ratio"] is not None)


def svg(results: Results) -> str:
    footnotes = [part for line in setting(results) for part in textwrap.wrap(line, LINE_LENGTH)]
    root = Chart(list(results["rows"].values()), footnotes).root
    indent(root)
    return tostring(root, encoding="unicode") + "\n"
