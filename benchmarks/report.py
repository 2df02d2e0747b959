"""Print a table of results, and write it for the manual if ``HYPERMATH_TABLES`` names a folder."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from hypermath.benchmarks.timing import hardware

Row = dict[str, str]  # each heading's cell


def report(name: str, rows: Iterable[Row], device: str = "cpu", beside: str = "") -> None:
    """Rows are printed as they come. ``beside`` names other software that the figures depend on."""
    setting, done = ", ".join(filter(None, [hardware(device), beside])), []
    print(setting)
    for row in rows:
        print("; ".join(f"{heading}: {cell}" for heading, cell in row.items()), flush=True)
        done.append(row)
    if folder := os.environ.get("HYPERMATH_TABLES"):
        command = " ".join(["python", *sys.orig_argv[1:]])
        table = as_rst(done, f"``{command}`` on {setting}")
        Path(folder, f"{name}.rst").write_text(table, encoding="utf-8")


def as_rst(rows: list[Row], caption: str) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [" | ".join(row.get(heading, "") for heading in headings) for row in rows]
    options = [f":header: {' | '.join(headings)}", ":delim: |"]
    body = "\n".join(f"   {line}".rstrip() for line in [*options, "", *lines])
    return f".. csv-table:: {caption}\n{body}\n"
