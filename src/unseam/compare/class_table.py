"""Class numbers from a text file: one to a line, or a table with the samples' names."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from unseam.compare import pictures
from unseam.errors import UnseamError

_T = TypeVar("_T")
_NUMBER = re.compile(r"\+?\d{1,9}(?:[.,]0+|(?:\.\d{1,30})?e\+?0?\d)?", re.A | re.I)
_HEADING = re.compile(r"(label|class|category|target|y)s?([ _-]?(id|index|idx|number))?", re.I)
_FILLED = re.compile(r'[^\s,;"\x1a]')
_SUFFIXES = (*pictures.SUFFIXES, ".npy", ".npz")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def stem(name: str) -> str:
    """What identifies a sample: its file's name, whatever the folder, suffix or letter case."""
    name = unicodedata.normalize("NFC", name)  # macOS stores an accent apart from its letter
    name = re.split(r"[/\\]", name)[-1].casefold()
    return name.rpartition(".")[0] if name.endswith(_SUFFIXES) else name


def by_stem(labels: Iterable[tuple[str, _T]], path: Path) -> dict[str, _T]:
    found: dict[str, _T] = {}
    for name, label in labels:
        if stem(name) in found:
            raise UnseamError(f"{path} has two labels for {name[:200]}.")
        found[stem(name)] = label
    return found


def read_classes(text: str, names: list[str], path: Path) -> list[int]:
    rows, stems = _rows(text, path), {stem(name) for name in names}
    if all(len(row.cells) == 1 for row in rows if _NUMBER.fullmatch(row.cells[-1])) and not any(
        len(row.cells) > 1 and stems.intersection(map(stem, row.cells)) for row in rows
    ):
        return _in_order(rows, names, path)
    columns = range(max(len(row.cells) for row in rows))
    key = max(columns, key=lambda column: _naming([row.cell(column) for row in rows], stems))
    named = [row for row in rows if stem(row.cell(key)) in stems]
    given = by_stem([(row.cell(key), row) for row in named], path)
    if missing := [name for name in names if stem(name) not in given]:
        raise UnseamError(f"{path} has no label for the sample {missing[0]}.")
    if len(stems) < len(names):
        raise UnseamError(f"two samples differ only in suffix, so {path} cannot tell them apart.")
    above = [row for row in rows if row.line < named[0].line]
    column = _class_column([c for c in columns if c != key], above, named[0], path)
    return [_number(given[stem(name)], column, path) for name in names]


def _naming(cells: list[str], stems: set[str]) -> tuple[int, int]:
    """How well a column names the samples. They can be named by numbers, as classes are."""
    return len(stems.intersection(map(stem, cells))), sum(not cell.isdigit() for cell in cells)


def _rows(text: str, path: Path) -> list[_Row]:
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if _FILLED.search(line)]
    lines = [(n, line) for n, line in lines if not line.lstrip().startswith("#")]
    delimiter = next((d for d in "\t;,|" if 2 * sum(d in x for _, x in lines) > len(lines)), None)
    rows = []
    for number, line in lines:
        try:
            cells = (
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                if delimiter
                else line.strip().rsplit(None, 1)
            )
        except csv.Error as error:
            raise UnseamError(f"{path}, line {number}: {error}.") from None
        cells = [cell.strip().strip("\"'") for cell in cells]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        rows.append(_Row(number, cells))
    return rows


def _class_column(columns: list[int], above: list[_Row], first: _Row, path: Path) -> int:
    numeric = [column for column in columns if _NUMBER.fullmatch(first.cell(column))]
    titled = [c for c in columns if any(_HEADING.fullmatch(row.cell(c)) for row in above)]
    candidates = [c for c in titled if c in numeric] or titled or numeric or columns[-1:]
    if len(candidates) != 1:
        raise UnseamError(
            f"{path}, line {first.line}: it is not clear which column is the class;"
            " add a header that names one `label`."
        )
    return candidates[0]


def _in_order(rows: list[_Row], names: list[str], path: Path) -> list[int]:
    """Rows above the first number are a title."""
    start = next((n for n, row in enumerate(rows) if _NUMBER.fullmatch(" ".join(row.cells))), 0)
    numbers = [_number(_Row(row.line, [" ".join(row.cells)]), 0, path) for row in rows[start:]]
    if len(numbers) != len(names):
        raise UnseamError(f"{path} has {len(numbers):,} labels for {len(names):,} samples.")
    as_counted = sorted(names, key=_counting_order)
    for name, other in zip(names, as_counted, strict=True):
        if name != other:
            raise UnseamError(
                f"{path} gives labels by order, and it is not clear whether {name} or {other}"
                " comes first; write each line as `name,class`."
            )
    return numbers


def _counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def _number(row: _Row, column: int, path: Path) -> int:
    cell = row.cell(column)
    number = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
    if number is None or not number.is_integer():
        raise UnseamError(
            f"{path}, line {row.line}: {cell[:60]!r} is not a class number;"
            " give the index of the model's score."
        )
    return int(number)
