"""What LiteRT's Python package is given on the GPU, in place of ops that only other builds run.

The accelerator reaches into the runtime's C++ objects for a composite op, and for weights that are
shared. The Linux package builds the two with different C++ libraries, so either crashes it.
"""

from unseam.ir import Buffer, Builder, Model, Op
from unseam.ir.copying import copy_model
from unseam.lowering.tables import looked_up
from unseam.targets.gpu.composites import is_fused
from unseam.targets.gpu.loading import has_blockwise_table

NO_STAND_IN = "LiteRT's Python package cannot run the GPU's kernel for"

_CUSTOM_NAMES = {"odml.rms_norm": "custom_call.RmsNorm"}  # the same kernel, with the same options


def untestable(model: Model) -> str | None:
    """Why the model cannot be put to the GPU here, if so."""
    names = {op.options["name"] for op in model.ops() if is_fused(op)} - _CUSTOM_NAMES.keys()
    return f"{NO_STAND_IN} {', '.join(sorted(names))}" if names else None


def with_stand_ins(model: Model) -> Model:
    """The entry graphs keep their order."""
    if not any(_needs_one(op, model) for op in model.ops()):
        return model
    copy = copy_model(model)
    for op in [op for op in copy.ops() if _needs_one(op, copy)]:
        graph, successor = op.graph, op.next
        assert graph
        graph.remove(op)
        for new in _stand_in(op):
            graph.insert(new, successor)
    copy.graphs = copy.live_graphs()
    for graph in copy.graphs:
        graph.edited = True
    return copy


def _needs_one(op: Op, model: Model) -> bool:
    """A blockwise table is for the runtime to share: without that, it crashes every build."""
    return is_fused(op) or (has_blockwise_table(op) and model.is_for_litert_lm)


def _stand_in(op: Op) -> list[Op]:
    if is_fused(op):
        options = Buffer(memoryview(op.options["composite_attributes"]))
        name = _CUSTOM_NAMES[op.options["name"]]
        return [Op("CUSTOM", op.inputs, op.outputs, custom_code=name, custom_options=options)]
    b = Builder()
    b.op("RESHAPE", looked_up(b, op.data, op["indices"]), op.output.shape, out=op.output)
    return b.ops
