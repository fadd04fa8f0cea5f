"""Models that a vendor's tool has already compiled. What is left is one opaque custom op."""

from typing import NamedTuple

from unseam.ir import Model, Op
from unseam.targets.common import custom_op, unresolved_custom_op
from unseam.targets.rule import Finding

DISPATCH_OP = "DISPATCH_OP"
_TOOLS = {
    "edgetpu-custom-op": "Coral's Edge TPU compiler",
    "ethos-u": "Arm's Vela",
    "NeutronGraph": "NXP's Neutron converter",
    "vsi-npu": "VeriSilicon's compiler",
    DISPATCH_OP: "LiteRT's NPU compiler",
}
_STAMP = "LiteRtStamp"
_STAMP_FIELD = 125  # bytes for the chip's maker, and as many for its model


class Compiled(NamedTuple):
    """The op that a target's own tool leaves in a model."""

    op: str
    maker: str = ""  # every NPU plugin writes DISPATCH_OP, so the file's stamp says whose it is


def compiled_by(op: Op) -> str | None:
    """The tool that made this op, if one did."""
    return _TOOLS.get(op.label)


def foreign(tool: str) -> list[Finding]:
    """What any other target makes of a compiled op, whatever else its rules would say."""
    message = f"{tool} compiled this model for other hardware; the original file is needed"
    return [
        Finding(unresolved_custom_op.code, message, unresolved_custom_op.effect),
        Finding(custom_op.code, "the delegate cannot run another chip's code", custom_op.effect),
    ]


def rival_plugin(model: Model, own: Compiled | None) -> str | None:
    """The tool that compiled the model, if it writes the target's own op for another's chip."""
    if own is None or not own.maker:
        return None
    for name, buffer in model.metadata:
        if name == _STAMP and buffer.data:
            maker = bytes(buffer.data[:_STAMP_FIELD]).partition(b"\0")[0].decode(errors="replace")
            if own.maker.lower() not in maker.lower():
                return f"LiteRT's {maker} plugin"
    return None
