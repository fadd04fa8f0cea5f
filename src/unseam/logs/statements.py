"""The sentences in which delegates and compilers say what they took and refused."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

from unseam.ir import opset
from unseam.logs.delegates import delegate_named
from unseam.logs.records import Delegation, Refusal
from unseam.logs.transcript import Transcript, fields, phrase

UNNAMED = ""  # a statement that does not say which delegate it is about

Reader: TypeAlias = Callable[[re.Match[str], int], Delegation]
_READERS: list[tuple[re.Pattern[str], Reader]] = []

_COUNTS = ("subgraph", "delegated", "total", "partitions", "turns")
_GPU_HEADING = phrase("operations are not supported by GPU delegate:")
_GPU_ENDING = re.compile(r"(?:No|(?:First )?\d{1,9}) " + phrase("operations will run on").pattern)
_GPU_REFUSAL = re.compile(r"\s*(?:CUSTOM ([^\s:]+)|([A-Z][A-Z0-9_]+)(?: \S+)?):(.*)")
_EDGE_TPU_ROW = re.compile(r"\s*([A-Za-z]\w+)\s+(\d{1,9})\s+([A-Z].*)")
_LONGEST_LIST = 20_000  # characters


def statements(transcript: Transcript) -> Iterator[Delegation]:
    for pattern, read in _READERS:
        for match in pattern.finditer(transcript.text):
            yield read(match, transcript.line_at(match.start()))


def _reads(*sentences: str | re.Pattern[str]) -> Callable[[Reader], Reader]:
    def register(read: Reader) -> Reader:
        _READERS.extend((phrase(s) if isinstance(s, str) else s, read) for s in sentences)
        return read

    return register


def _counted(delegate: str, match: re.Match[str], line: int) -> Delegation:
    """A sentence's counts are named after the attributes that they fill."""
    found = Delegation(delegate, line)
    vars(found).update({name: int(text) for name, text in fields(match).items() if name in _COUNTS})
    return found


def _text_after(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + _LONGEST_LIST].strip()


@_reads(
    "Replacing {delegated} [out of {total} ]node(s) with delegate ({name}[(IR)])"
    "[ node, yielding {turns} p[artitions for subgraph {subgraph}]]",
    # Its count of partitions includes those that were then dropped, so it is of no use.
    "{name} delegate: {delegated} nodes delegated out of {total} n",
)
def _named_counts(match: re.Match[str], line: int) -> Delegation:
    return _counted(delegate_named(fields(match)["name"]), match, line)


@_reads(
    "Partitioned subgraph<{subgraph}>, selected {delegated} ops, from a total of {total} ops."
    "[ resulted in {partitions} p]"
)
def _plugin_counts(match: re.Match[str], line: int) -> Delegation:
    above = match.string[max(match.start() - _LONGEST_LIST, 0) : match.start()].lower()
    vendors = re.findall("qualcomm|qnn|openvino", above)
    target = "intel-npu" if vendors[-1:] == ["openvino"] else "qualcomm"
    return _counted(target if vendors else "an NPU plugin", match, line)


@_reads(_GPU_HEADING)
def _gpu_refusals(match: re.Match[str], line: int) -> Delegation:
    listing, *ending = _GPU_ENDING.split(_GPU_HEADING.split(_text_after(match))[0], maxsplit=1)
    found = Delegation("gpu", line, lists_all_refusals=bool(ending))
    for text in listing.split("\n"):
        row = _GPU_REFUSAL.match(text)
        if row and (row[1] or row[2] in opset.BUILTINS):
            if row[2] != "DELEGATE":  # the node of an earlier delegate
                found.refusals.append(Refusal(row[1] or row[2], row[3].strip()))
        elif not ending:
            break
        elif found.refusals:  # a wrapped reason
            op_type, reason = found.refusals.pop()
            found.refusals.append(Refusal(op_type, f"{reason} {text.strip()}".strip()))
    return found


@_reads(
    "{delegated} operations will run on the GPU[, and the remaining {rest} o]",
    "No operations will run on the GPU[, and all {rest} o]",
)
def _gpu_counts(match: re.Match[str], line: int) -> Delegation:
    said = fields(match)
    delegated = int(said.get("delegated", 0))
    total = delegated + int(said["rest"]) if "rest" in said else None
    return Delegation("gpu", line, delegated=delegated, total=total)


@_reads("Operator {name} (v{version}) refused by NNAPI delegate:{reason}")
def _nnapi_refusal(match: re.Match[str], line: int) -> Delegation:
    said = fields(match)
    refusal = Refusal(said["name"], said.get("reason", "").strip())
    return Delegation("nnapi", line, refusals=[refusal])


def _summary(outcome: str) -> Reader:
    """`benchmark_model`'s last word on the first subgraph."""

    def read(match: re.Match[str], line: int) -> Delegation:
        found = _named_counts(match, line)
        found.subgraph, found.outcome = 0, outcome
        return found

    return read


_APPLIED = "Explicitly applied {name} delegate, and the model graph will be "
_reads(_APPLIED + "completely")(_summary("whole"))
_reads(_APPLIED + "partially[ executed by the delegate w/ {partitions} d]")(_summary("partial"))
_reads("Though {name} delegate is explicitly applied, the model graph will not")(_summary("none"))


@_reads(
    "Number of Edge TPU subgraphs: {partitions}",
    "Total number of operations: {total}",
    "Number of operations that will run on Edge TPU: {delegated}",
)
def _edge_tpu_count(match: re.Match[str], line: int) -> Delegation:
    return _counted("edgetpu", match, line)


@_reads(re.compile(r"Operator\s+Count\s+Status"))
def _edge_tpu_table(match: re.Match[str], line: int) -> Delegation:
    taken: Counter[str] = Counter()
    found = Delegation("edgetpu", line)
    lines = _text_after(match).split("\n")
    for text, following in zip(lines, [*lines[1:], ""], strict=True):
        if row := _EDGE_TPU_ROW.match(text):
            op_type, status = row[1], row[3].strip()
            taken[op_type] += int(row[2]) if status.startswith("Mapped") else 0
            if not status.startswith(("Mapped", "More than one subgraph")):
                found.refusals.append(Refusal(op_type, status))
        elif not _EDGE_TPU_ROW.match(following):  # else it is a wrapped status
            break
    found.taken = dict(taken)
    return found


@_reads(
    re.compile(
        r"(?:(?P<name>TfLite\w{1,30}Delegate\w{0,3})(?: Init:| Prepare:|\) failed to prepare)"
        r"|Attempting to use a delegate that only supports static|Encountered unresolved custom op"
        r"|Restored original execution plan after|Select TensorFlow op\(s\), included in).{0,300}"
    )
)
def _failure(match: re.Match[str], line: int) -> Delegation:
    delegate = delegate_named(match["name"]) if match["name"] else UNNAMED
    return Delegation(delegate, line, failure=match[0].strip().replace(") failed", " failed"))
