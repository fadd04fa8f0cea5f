"""The per-op tables that LiteRT's profiler prints, as text or CSV."""

import re
from collections.abc import Iterator

from unseam.logs.records import ProfileRow
from unseam.logs.transcript import Transcript

_GAP, _DECIMAL = r"(?:,\s*|\s+)", r"\d{1,12}(?:\.\d+)?(?:e-\d+)?"
_STARTS_ROW = re.compile(r"\s*[A-Za-z][^\[\]=]{0,120}?[\s,]\s*\d{1,12}\.\d*+(?:[\s,]|$)")
_ROW = re.compile(
    rf"(?P<type>[A-Za-z].{{0,120}}?){_GAP}(?:{_DECIMAL}{_GAP}){{1,2}}(?P<ms>{_DECIMAL}){_GAP}"
    rf"(?:{_DECIMAL}%{_GAP}){{2}}-?{_DECIMAL}{_GAP}(?P<calls>\d{{1,9}}){_GAP}"
    r"(?P<name>(?:\[|Delegate/).*)"
)
_WHOLE_NAME = re.compile(r"(?:\[(?P<outputs>.*)\]|(?P<kernel>Delegate/.*(?=:)))(?::(\d{1,9}))?")
_HEADING = re.compile(r"= (Run Order|Top by|Summary by)|Subgraph \(index: (\d{1,9})|Primary graph")
_INSIDE_A_PARTITION = "DelegateOpInvoke"  # its time is also in its partition's row
_MOST_WRAPS = 40


def profiles(transcript: Transcript) -> Iterator[list[ProfileRow]]:
    """Each profile's rows. A table of the slowest nodes only adds those that were cut off."""
    rows: list[ProfileRow] = []
    seen: set[tuple[object, ...]] = set()
    subgraph, in_order, announced = None, True, False
    for position, (_, text) in enumerate(transcript.lines):
        if heading := _HEADING.search(text):
            if heading[1] is None:
                subgraph, announced = int(heading[2] or 0), True
                continue
            in_order = heading[1] == "Run Order"
            if in_order:
                subgraph, announced = subgraph if announced else None, False
        elif row := _row(transcript.lines[position : position + _MOST_WRAPS], subgraph):
            # Rows that follow a heading, for a subgraph that has had its table, start a profile.
            opens = in_order and _follows_heading(transcript, position)
            if opens and any(each.subgraph == subgraph for each in rows):
                yield rows
                rows, seen = [], set()
            key = subgraph, row.node_type, row.name, row.node
            if in_order or key not in seen:
                rows.append(row)
                seen.add(key)
    if rows:
        yield rows


def _follows_heading(transcript: Transcript, position: int) -> bool:
    for _, text in reversed(transcript.lines[max(position - 6, 0) : position]):
        if _HEADING.search(text) or _STARTS_ROW.match(text):
            return "Run Order" in text
    return False


def _row(lines: list[tuple[int, str]], subgraph: int | None) -> ProfileRow | None:
    """The row that starts on the first line. A terminal wraps it anywhere, an editor at a space."""
    (number, first), *following = lines
    if not _STARTS_ROW.match(first):
        return None
    pieces = [first]
    for _, text in following:
        if _STARTS_ROW.match(text) or _HEADING.search(text):
            break
        pieces.append(text)
    cut = None
    for count in range(1, len(pieces) + 1):
        for joint in ("", " "):
            if match := _ROW.fullmatch(joint.join(pieces[:count]).strip()):
                if _WHOLE_NAME.fullmatch(match["name"]) and not _ends_name(pieces[count:]):
                    return _parsed(match, number, subgraph)
                cut = cut or match
    return _parsed(cut, number, subgraph) if cut else None


def _ends_name(rest: list[str]) -> bool:
    return bool(rest and re.fullmatch(r":?\d*\s*", rest[0]))


def _parsed(row: re.Match[str], number: int, subgraph: int | None) -> ProfileRow | None:
    if row["type"] == _INSIDE_A_PARTITION:
        return None
    whole = _WHOLE_NAME.fullmatch(row["name"])
    name = whole["outputs"] or whole["kernel"] or "" if whole else row["name"].lstrip("[")
    index = int(whole[3]) if whole and whole[3] else None
    calls = max(int(row["calls"]), 1)  # old versions print 0
    node_type = row["type"]
    if name.startswith(f"Delegate/{node_type} "):  # a GPU's kernel ends in a number, like a column
        node_type = name.removeprefix("Delegate/")
    return ProfileRow(number, subgraph, node_type, name, index, float(row["ms"]), calls)
