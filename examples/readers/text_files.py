"""Choose the separator of a text file, and have pandas split it."""

import argparse
import gzip
import io
import re
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.cli import InputError, say

_SEPARATORS = "\t", ";", "|", ",", " "  # where two fit, the earlier is less likely part of a cell
_COMMENT = r"^[^\S\n]*(?:#+(?: |$)|%+ |//|;;;+ \S|#q2:).*"
_SAMPLE = 500

# Between the steps of a path, as in Food > Dairy. The first is never a mere part of a name.
STEPS = r"\s*(?<![-=])[>»›]\s*", r"\s*::\s*", r"\s*[/\\]\s*"
LINEAGE = r"(?:[Rr]oot; ?)?\w{1,3}?__[^;|\t]*[;|] ?\w{1,3}?__"  # as in k__Bacteria; p__Firmicutes


class Split(NamedTuple):
    cells: NDArray[np.object_]  # short rows are padded with ''
    lines: NDArray[np.int64]  # where each row starts
    widths: NDArray[np.int64]
    separator: str | None = None
    rivals: tuple[str, ...] = ()  # other separators that fit as well


def split_text(path: Path, args: argparse.Namespace, paths: bool) -> Split:
    """With ``paths``, a list of paths is one column, whatever marks its names hold."""
    text = _read_text(path, args.encoding)
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(args.separator, args.separator)
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's own note
        given, text = given or hint[1], "\n" + text[hint.end() :]
    if given is not None and (len(given.encode()) != 1 or given in '"\r\n'):
        raise InputError(f"--separator must be one character, 'tab' or 'space'; got {given!r}")
    mark, *rivals = [given] if given else _separators(text, paths)
    if mark == " " and paths and not given and (line := _indented_name(text)):
        raise InputError(
            f"{path}, line {line} is indented as in an outline; indent each level by a tab, or if "
            "the lines are edges, pass --separator space"
        )
    if mark == " ":
        text = "\n".join(line.strip() for line in text.split("\n"))
    data, outline = _outline(text, mark)
    spans = np.array([1 + row.count("\r") for row in outline])
    lines = spans.cumsum() - spans + 1
    widths = np.array([1 + row.count(mark) for row in outline])
    if paths and mark == "\t" and not re.search(r"[^\t\n]\t+[^\t\n]", data):
        widths[:] = widths.max()  # an outline needs no tabs after its names
    heading = mark.join(map(str, range(widths.max())))  # so that no row sets the width
    try:
        frame = pd.read_csv(
            io.BytesIO(f"{heading}\n{data}\n".encode()),
            sep=mark,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        opened = [row for row, shape in enumerate(outline) if re.search(_opening(mark), shape)]
        fault = f", line {lines[opened[0]]}: a quote is left open" if opened else f": {error}"
        raise InputError(f"{path}{fault}") from None
    spanning = np.flatnonzero(spans > 1)
    if len(spanning):
        row = spanning[0]
        say(
            f"Lines {lines[row]} to {lines[row] + spans[row] - 1} of {path} are one row, since a "
            f"quote spans them; such rows in all: {len(spanning):,}."
        )
    if data != text:
        _mention_comments(path, text, data, mark, Counter(widths[widths > 1].tolist()))
    return Split(frame.to_numpy(), lines, widths, mark, tuple(rivals))


def _read_text(path: Path, encoding: str) -> str:
    remedy = "save it as CSV in UTF-8, or name its encoding, as in --encoding cp1252 or utf-16"
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            text: str = file.read()
    except LookupError:
        raise InputError(f"--encoding {encoding} is no known encoding") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}); {remedy}"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated, or no gzip file: {error}") from None
    if "\0" in text:
        raise InputError(f"{path} holds zero bytes, so it is binary or UTF-16; {remedy}")
    return text.replace("\xa0", " ").lstrip("\ufeff").rstrip("\x1a")


def _opening(mark: str) -> str:
    """A quote opens only at the start of a cell."""
    return rf'(?<![^\n{re.escape(mark)}]) *"'


def _outline(text: str, mark: str) -> tuple[str, list[str]]:
    """The text without comments, and its rows with a letter for each quoted cell.

    pandas tells neither a row's line nor its width, and takes a # within a cell for a comment.
    In the outline, \\r stands for a line break within quotes.
    """
    quoted = rf'{_opening(mark)}(?:[^"]++|"")*+"'
    if '"' in text:
        text = re.sub(f"({quoted})|{_COMMENT}", r"\1", text, flags=re.MULTILINE)
        outline = re.sub(quoted, lambda cell: "q" + "\r" * cell[0].count("\n"), text)
    else:  # the same, sooner
        text = outline = re.sub(_COMMENT, "", text, flags=re.MULTILINE)
    if mark == " ":
        outline = re.sub(" +", " ", outline)
    return text, outline.split("\n")


def _separators(text: str, paths: bool) -> list[str]:
    """The one that gives most rows one width, and then those that do as well."""
    lines = (line.strip(" ") for line in text.split("\n"))
    sample = list(islice(filter(_holds_data, lines), _SAMPLE))
    fits, head = {}, "\n".join(sample)
    for mark in _SEPARATORS:
        rows = _outline(head, mark)[1] if mark in head else []
        widths = Counter(row.count(mark) for row in rows if mark in row.rstrip(f"{mark} "))
        fits[mark] = max(widths.values(), default=0)
    if paths and "\n\t" in head and not any("\t" in line.strip("\t") for line in sample):
        return ["\t"]  # an outline
    first = head.partition("\n")[0]
    ranks_are_columns = re.search("[;|]", first) and not re.search(LINEAGE, first)  # Kingdom;Phylum
    if paths and re.search(rf'(?m)(^|[\t,"]){LINEAGE}', head) and not ranks_are_columns:
        return ["," if fits[","] > max(fits["\t"], len(sample) / 2) else "\t"]
    # A mark that the header lacks stands within cells, unless the commas are decimal ones.
    if "," in first and not re.search(r"(?m)[;|] *-?\d+,\d+ *([;|]|$)", head):
        fits |= {mark: 0 for mark in ";|" if mark not in first and fits[mark] < fits[","]}
    stepped = [sum(bool(re.search(step, line)) for line in sample) for step in STEPS]
    if paths and 2 * max(stepped) >= len(sample):
        if 2 * stepped[0] >= len(sample) and any(" > " in line for line in sample):
            fits[" "] = 0
        if max(fits.values()) < 0.6 * max(stepped):
            return ["\t"]
    # A title or a faulty row may spoil the count for the true separator, but never by much.
    mark = next(mark for mark, fit in fits.items() if fit >= 0.6 * max(fits.values()))
    rivals = [other for other in ";|," if other != mark and fits[other] == fits[mark]]
    return [mark] if mark == "\t" else [mark, *rivals]


def _indented_name(text: str) -> int | None:
    """The first such line, if the lines differ in their number of words, as no table's do."""
    indented = re.search(r"(?m)^  +([-*] )?[^\W\d]", text)
    if indented and len({len(line.split()) for line in filter(_holds_data, text.split("\n"))}) > 1:
        return text.count("\n", 0, indented.start()) + 1
    return None


def _holds_data(line: str) -> bool:
    return bool(line.strip()) and not re.match(_COMMENT, line)


def _mention_comments(path: Path, text: str, data: str, mark: str, widths: Counter[int]) -> None:
    usual = max(widths, key=widths.__getitem__, default=None)
    for number, (line, kept) in enumerate(zip(text.split("\n"), data.split("\n")), 1):
        if line != kept and line.count(mark) + 1 == usual:
            say(f"Line {number} of {path} is taken for a comment; if it is data, quote it.")
