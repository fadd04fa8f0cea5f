"""The layer of the source model that an op came from, read from its output's name."""

import re

from unseam.ir import Op

# litert-torch writes each module on the way as `package.Class_attribute`.
_TORCH_MODULE = re.compile(r"(?:\w+\.)+(_*[A-Z][^\W_]*)(?:_(.+))?")
_INTERFACE_NAME = re.compile(r"(?:Identity|(?:Stateful)?PartitionedCall)(?:_\d+)?(?::\d+)?")


def source_layer(op: Op) -> str:
    """An op that writes a model's output has lost its name, and takes that of its input."""
    for tensor in op.outputs[:1] + op.inputs[:1]:
        name = tensor.name.partition(";")[0].partition("/unseam:")[0]
        if name and not _INTERFACE_NAME.fullmatch(name):
            return "/".join(map(_short, name.split("/")))
    return ""


def _short(part: str) -> str:
    match = _TORCH_MODULE.fullmatch(part[:500])
    return (match[2] or match[1]) if match else part
