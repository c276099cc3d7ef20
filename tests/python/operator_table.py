"""The table of docs/operators.md, which a Rust test keeps equal to the operators' definitions."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text()
TABLE = PAGE.split("| Operators | Dtypes | Gradient | Limits |\n")[1].split("\n\n")[0]
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in TABLE.splitlines()[1:]]

DTYPES = {name: row[1] for row in ROWS for name in re.findall(r"`(.+?)`", row[0])}
WITH_GRADIENTS = {name for row in ROWS if row[2] for name in re.findall(r"`(.+?)`", row[0])}
