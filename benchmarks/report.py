"""Print a table of results, and renew the manual's copy in the folder ``HYPERMATH_TABLES``."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from hypermath.benchmarks.timing import hardware

Row = dict[str, str]  # each heading's cell


def report(name: str, rows: Iterable[Row], beside: str = "") -> None:
    """Rows are printed as they come. ``beside`` names other software that the figures depend on."""
    setting, done = ", ".join(filter(None, [hardware("cpu"), beside])), []
    print(setting, flush=True)
    for row in rows:
        print("; ".join(f"{heading}: {cell}" for heading, cell in row.items()), flush=True)
        done.append(row)
    renew(name, done, setting)


def has_huge_pages() -> bool:
    """Whether torch asks for huge pages for every library's large tensors."""
    return os.environ.get("THP_MEM_ALLOC_ENABLE") == "1"


def renew(name: str, rows: Iterable[Row], setting: str) -> None:
    """Only a file that exists is written, since the manual does not show every table."""
    folder, rows = os.environ.get("HYPERMATH_TABLES"), list(rows)
    if folder and rows and (path := Path(folder, f"{name}.rst")).exists():
        python = "THP_MEM_ALLOC_ENABLE=1 python" if has_huge_pages() else "python"
        command = " ".join([python, *sys.orig_argv[1:]])
        path.write_text(as_rst(rows, f"``{command}`` on {setting}"), encoding="utf-8")


def as_rst(rows: list[Row], caption: str) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [" | ".join(row.get(heading, "") for heading in headings) for row in rows]
    options = [f":header: {' | '.join(headings)}", ":delim: |"]
    body = "\n".join(f"   {line}".rstrip() for line in [*options, "", *lines])
    return f".. csv-table:: {caption}\n{body}\n"
