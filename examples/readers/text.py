"""Split a text file into rows, at the separator that fits it."""

import argparse
import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ..common.cli import InputError, say

_SEPARATORS = "\t", ";", "|", ",", " "  # where two fit, the earlier is less likely part of a cell
_COMMENT = re.compile(r"\s*(#+( |$)|%+ |//|;;;+ \S|#q2:)")
_SAMPLE = 500

# Between the steps of a path, as in Food > Dairy. The first is never a mere part of a name.
STEPS = r"\s*(?<![-=])[>»›]\s*", r"\s*::\s*", r"\s*[/\\]\s*"
LINEAGE = r"(?:[Rr]oot; ?)?\w{1,3}?__[^;|\t]*[;|] ?\w{1,3}?__"  # as in k__Bacteria; p__Firmicutes

Row = tuple[str, ...]  # a million lists would keep the garbage collector busy


def read_text(path: Path, encoding: str) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    remedy = "save it in UTF-8, or name its encoding, as in --encoding cp1252 or utf-16"
    try:
        with opener(path, "rt", encoding=encoding) as file:
            text: str = file.read()
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be decoded ({error}); {remedy}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if "\0" in text:
        raise InputError(f"{path} holds zero bytes, as no text does; {remedy}")
    return text.lstrip("\ufeff").rstrip("\x1a")


def split_text(
    path: Path, flags: argparse.Namespace, paths: bool
) -> tuple[dict[int, Row], list[str]]:
    """The rows by their first lines, and the separator, followed by any that fit as well.

    With ``paths``, a list of paths is one column, whatever marks its names hold.
    """
    lines = read_text(path, flags.encoding).replace("\xa0", " ").split("\n")
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(flags.separator, flags.separator)
    if hint := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # Excel's own note
        given, lines[0] = given or hint[1], ""
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise InputError(f"--separator must be one character, 'tab' or 'space'; got {given!r}")
    marks = [given] if given else _separators(lines, paths)
    if marks[0] == " " and paths and not given:
        _refuse_indents(path, lines)
    try:
        rows = dict(_rows(lines, marks[0]))
    except csv.Error as error:
        raise InputError(f"{path}, {error}") from None
    if spanning := [number for number, row in rows.items() if "\n" in "".join(row)]:
        say(f"{path}, line {spanning[0]}: a quote spans lines; such rows: {len(spanning):,}.")
    width = max(map(len, rows.values()), default=0)
    for number, line in enumerate(lines, 1):
        if number not in rows and 0 < line.count(marks[0]) == width - 1 and _COMMENT.match(line):
            say(f"Line {number} of {path} is taken for a comment; if it is data, quote it.")
    if paths and marks[0] == "\t" and all(sum(map(bool, row)) < 2 for row in rows.values()):
        rows = {number: row + ("",) * (width - len(row)) for number, row in rows.items()}  # outline
    return rows, marks


def _rows(lines: list[str], mark: str) -> Iterator[tuple[int, Row]]:
    """``csv`` gets a row at a time, as a comment is one only where a row may start."""
    csv.field_size_limit(2**31 - 1)
    rest = (f"{line.strip() if mark == ' ' else line}\n" for line in chain(lines, [""]))
    end = 0
    for line in rest:
        start = end = end + 1
        if _holds_data(line):
            reader = csv.reader(chain([line], rest), delimiter=mark, skipinitialspace=True)
            row, end = tuple(next(reader)), end + reader.line_num - 1
            if end > len(lines):
                raise csv.Error(f"line {start}: a quote is left open")
            yield start, row


def _holds_data(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line)


def _fit(lines: list[str], mark: str) -> int:
    """How many of the first rows this mark splits into one number of cells."""
    try:
        rows = [row for _, row in islice(_rows(lines, mark), _SAMPLE)]
    except csv.Error:  # it may be the separator all the same, and then its message is the one
        rows = [tuple(line.split(mark)) for line in lines[:_SAMPLE]]
    return max(Counter(len(row) for row in rows if any(row[1:])).values(), default=0)


def _separators(lines: list[str], paths: bool) -> list[str]:
    """The one that gives most rows one width, and then those that do as well."""
    sample = [line.strip(" ") for line in islice(filter(_holds_data, lines), _SAMPLE)] or [""]
    head, first = "\n".join(sample), sample[0]
    fits = {mark: _fit(lines, mark) if mark in head else 0 for mark in _SEPARATORS}
    if paths and "\n\t" in head and not any("\t" in line.strip("\t") for line in sample):
        return ["\t"]  # an outline
    ranks_are_columns = re.search("[;|]", first) and not re.search(LINEAGE, first)  # Kingdom;Phylum
    if paths and re.search(rf'(?m)(^|[\t,"]){LINEAGE}', head) and not ranks_are_columns:
        return ["," if fits[","] > max(fits["\t"], len(sample) / 2) else "\t"]
    # A mark that the header lacks stands within cells, unless the commas are decimal ones.
    if "," in first and not re.search(r"(?m)[;|] *-?\d+,\d+ *([;|]|$)", head):
        fits |= {mark: 0 for mark in ";|" if mark not in first and fits[mark] < fits[","]}
    stepped = [sum(bool(re.search(step, line)) for line in sample) for step in STEPS if paths]
    if paths and 2 * max(stepped) >= len(sample):
        if 2 * stepped[0] >= len(sample) and " > " in head:
            fits[" "] = 0
        if max(fits.values()) < 0.6 * max(stepped):
            return ["\t"]
    # A title or a faulty row may spoil the count for the true separator, but never by much.
    mark = next(mark for mark, fit in fits.items() if fit >= 0.6 * max(fits.values()))
    rivals = [other for other in ";|," if other != mark and fits[other] == fits[mark]]
    return [mark] if mark == "\t" else [mark, *rivals]


def _refuse_indents(path: Path, lines: list[str]) -> None:
    """The lines of an outline differ in their number of words, as no table's do."""
    indented = [i for i, line in enumerate(lines, 1) if re.match(r"  +([-*] )?[^\W\d]", line)]
    if indented and len({len(line.split()) for line in filter(_holds_data, lines)}) > 1:
        raise InputError(
            f"{path}, line {indented[0]} is indented as in an outline; indent each level by a tab, "
            "or if the lines are edges, pass --separator space"
        )
