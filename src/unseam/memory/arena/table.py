"""Lifetimes as CSV: the columns id, lower, upper and size, and on the way out offset too."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.memory import Block
from unseam.memory.arena.demands import MOST_BUFFERS
from unseam.memory.arena.result import PlacedBuffer
from unseam.textfile.decoding import read_text
from unseam.tflite import atomic_write

SUFFIXES = (".csv", ".tsv", ".txt")
_COLUMNS = ("id", "lower", "upper", "size")
_DELIMITERS = ",;\t| "
_MOST_BYTES = 8_000_000
_MOST_TITLE_LINES = 50
_WHOLE = re.compile(r"([+-]?\d{1,15})(?:[.,]0{1,2})?", re.ASCII)  # 1.000 might be a thousand


class Table(NamedTuple):
    blocks: dict[str, Block]  # by id
    other_columns: list[str]


def read_table(path: Path) -> Table:
    lines = read_text(path, _MOST_BYTES).splitlines(keepends=True)
    header_line, delimiter, header = _find_header(path, lines)
    rows = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    blocks: dict[str, Block] = {}
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and _names(cells) != header:
                name, block = _block(cells, header)
                if _is_total(name, block, blocks):
                    raise ValueError("it is the total of the rows above, not a buffer; delete it")
                if blocks.setdefault(name, block) is not block:
                    raise ValueError(f"the id {name[:60]!r} is used twice")
            if len(blocks) > MOST_BUFFERS:
                raise ValueError(f"the limit is {MOST_BUFFERS:,} buffers")
    except (ValueError, csv.Error) as error:
        raise UnseamError(f"{path}, line {header_line + rows.line_num}: {error}.") from None
    return Table(blocks, [name for name in header if name and name not in _COLUMNS])


def write_table(buffers: Iterable[PlacedBuffer], path: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n")
    writer.writerow([*_COLUMNS, "offset"])
    writer.writerows((_no_formula(b.name), b.start, b.end, b.size, b.offset) for b in buffers)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def _no_formula(name: str) -> str:
    """A spreadsheet would evaluate a cell that starts so. After an apostrophe it is text."""
    is_formula = name.startswith(("=", "+", "-", "@")) and not _WHOLE.fullmatch(name)
    return f"'{name}" if is_formula else name


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line number, the delimiter and the columns' names. A title may stand above it."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            names = _names(next(cells))
            if all(names.count(column) == 1 for column in _COLUMNS):
                return number, delimiter, names
    raise UnseamError(
        f"{path} has no header that names each of {','.join(_COLUMNS)} once; add one."
    )


def _block(cells: list[str], header: list[str]) -> tuple[str, Block]:
    if any(cells[len(header) :]):
        raise ValueError(f"it has {len(cells)} fields, and the header has {len(header)}")
    fields = dict(zip(header, cells, strict=False))
    if missing := [column for column in _COLUMNS if not fields.get(column)]:
        raise ValueError(f"it has no {missing[0]}")
    lower, upper, size = (_whole_number(column, fields[column]) for column in _COLUMNS[1:])
    if upper <= lower:
        raise ValueError(
            f"upper, {upper}, is not above lower, {lower}; it is the first time at which the"
            " buffer is no longer alive"
        )
    if size < 0:
        raise ValueError(f"the size, {size}, is negative")
    return fields["id"], Block(lower, upper, size)


def _is_total(name: str, block: Block, above: dict[str, Block]) -> bool:
    is_named_so = name.lower().rstrip(":") in ("total", "totals", "grand total", "sum")
    return is_named_so and len(above) > 1 and block.size == sum(b.size for b in above.values())


def _whole_number(column: str, text: str) -> int:
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    raise ValueError(
        f"{column} is {text[:60]!r}; write a whole number of up to 15 digits, with no separator"
        " or unit"
    )
