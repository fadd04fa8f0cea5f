"""The sentences in which delegates and compilers say what they took and refused."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

from unseam.ir import opset
from unseam.logs.delegates import SOME_NPU, delegate_named
from unseam.logs.records import Delegation, Refusal
from unseam.logs.transcript import Transcript, fields, phrase

UNNAMED = ""  # a statement that does not say which delegate it is about

Reader: TypeAlias = Callable[[re.Match[str], int], Delegation]
_READERS: list[tuple[re.Pattern[str], Reader]] = []

_COUNTS = ("subgraph", "delegated", "total", "left", "partitions", "turns")
_GPU_HEADING = phrase("operations are not supported by GPU delegate:")
_GPU_ENDING = re.compile(r"(?:No|(?:First )?\d{1,9}) " + phrase("operations will run on").pattern)
_GPU_REFUSAL = re.compile(r"\s*(?:CUSTOM ([^\s:]+)|([A-Z][A-Z0-9_]+)(?: \S+)?):(.*)")
_EDGE_TPU_ROW = re.compile(r"\s*([A-Za-z]\w+)\s+(\d{1,9})\s+([A-Z].*)")
_VELA_REFUSAL = re.compile(r"\(supported operators\) operator: (\w+), .*\nReason: (.*)")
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


def _text_before(match: re.Match[str]) -> str:
    return match.string[max(match.start() - _LONGEST_LIST, 0) : match.start()]


@_reads(
    "Replacing {delegated} [out of {total} ]node(s) with delegate ({name}[(IR)])"
    "[ node, yielding {turns} p[artitions for subgraph {subgraph}]]",
    # Its count of partitions includes those that were then dropped, so it is of no use.
    "{name} delegate: {delegated} nodes delegated out of {total} n",
)
def _named_counts(match: re.Match[str], line: int) -> Delegation:
    name = fields(match)["name"]
    found = _counted(delegate_named(name), match, line)
    if name != "DispatchDelegate":
        return found
    # It is offered the compiled model, in which each of the plugin's partitions is one node.
    left = None if found.total is None else max(found.total - (found.delegated or 0), 0)
    return Delegation(_vendor(match), line, found.subgraph, left=left, partitions=found.delegated)


@_reads(
    "Partitioned subgraph<{subgraph}>, selected {delegated} ops, from a total of {total} ops."
    "[ resulted in {partitions} p]"
)
def _plugin_counts(match: re.Match[str], line: int) -> Delegation:
    return _counted(_vendor(match), match, line)


def _vendor(match: re.Match[str]) -> str:
    vendors = re.findall("qualcomm|qnn|openvino", _text_before(match).lower())
    if not vendors:
        return SOME_NPU
    return "intel-npu" if vendors[-1] == "openvino" else "qualcomm"


@_reads(phrase("CPU operators = {left} ("))
def _vela_summary(match: re.Match[str], line: int) -> Delegation:
    """Its count of NPU operators is of Vela's own, into which it has broken the model's."""
    said = _text_before(match).rpartition("CPU operators =")[2]
    found = _counted("ethos-u85" if "Ethos_U85" in said else "ethos-u55", match, line)
    refusals = dict.fromkeys(map(Refusal._make, _VELA_REFUSAL.findall(said)))
    # It also names the activations that it has taken out of their layers.
    found.refusals = [each for each in refusals if not each.op_type.startswith("RELU")]
    return found


@_reads("Falling back to OpenGL")
def _fallback(match: re.Match[str], line: int) -> Delegation:
    """The line above says why, unless it was cut off."""
    above = _text_before(match).rstrip().rpartition("\n")[2].strip()
    cause = "" if re.search(r"Replacing \d|Created Tensor|will run on", above) else above[-300:]
    return Delegation("gpu-classic", line, fallback=cause or "no reason given")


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


# That something failed, without the cause. Another line may give that, before or after.
SYMPTOMS = re.compile(
    r"Node number \d{1,9} \((?P<node>[\w ]{1,60})\) failed to (?:prepare|invoke)"
    r"|Failed to apply (?P<applied>\w{1,30}) delegate|Restored original execution plan after"
    r"|Failed to (?:initialize kernel|create compiled model|compile model|allocate tensors)"
    r"|Benchmarking failed|Compilation failed!|Model could not be parsed"
    r"|Failed to invoke the compiled model|(?m:^)Segmentation fault"
    r"|Fatal signal \d+ .{0,200}?benchmark"
)
_CAUSES = re.compile(
    r"(?P<name>TfLite\w{1,30}Delegate\w{0,3}) (?:Init|Prepare|Invoke):"
    r"|Failed to create (?P<kernel>litert::ml_drift)::|Some ops are not accelerated"
    r"|Attempting to use a delegate that only supports static|Encountered unresolved custom op"
    r"|Select TensorFlow op\(s\), included in|Didn't find op for builtin opcode"
    r"|NN API returned error|Disallowed CPU fallback|Internal compiler error|Compilation failed:"
)


@_reads(*(re.compile(f"(?:{each.pattern}).{{0,300}}") for each in (_CAUSES, SYMPTOMS)))
def _failure(match: re.Match[str], line: int) -> Delegation:
    word = next(iter(fields(match).values()), UNNAMED)
    delegate = delegate_named(word)  # an op's name, or a stranger's, stays as it is
    return Delegation(UNNAMED if delegate == word else delegate, line, failure=match[0].strip())
