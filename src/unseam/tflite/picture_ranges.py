"""The values that pixels become, where TFLITE_METADATA tells the app how to scale a picture."""

from contextlib import suppress

import numpy as np
from flatbuffers.table import Table

from unseam.ir import DType, Model
from unseam.tflite import slots
from unseam.tflite.tensor_descriptions import IDENTIFIER, INPUTS, NAME, SUBGRAPHS

_CONTENT, _PROCESS_UNITS = 3, 4  # slots of a tensor's description
_UNSTATED, _IMAGE = 0, 2  # kinds of content
_NORMALISATION = 1  # a kind of process unit
_MOST = 16  # of units, and of channels


def note_picture_ranges(model: Model) -> None:
    """As in LiteRT, metadata that cannot be read does not keep a model from loading."""
    data = next((each.buffer.data for each in model.metadata if each.name == NAME), None)
    if not (data and model.graphs and data[4:8] == IDENTIFIER):
        return
    inputs = model.graphs[0].inputs
    with suppress(*slots.MALFORMED):
        for graph in slots.children(slots.root(data), SUBGRAPHS, 1):
            for x, described in zip(
                inputs, slots.children(graph, INPUTS, len(inputs)), strict=False
            ):
                if x.dtype is DType.FLOAT32 and x.rank == 4:
                    x.usual_range = _range(described)


def _range(described: Table) -> tuple[float, float] | None:
    content = slots.child(described, _CONTENT)
    if content and slots.byte(content, 0) not in (_UNSTATED, _IMAGE):
        return None
    for unit in slots.children(described, _PROCESS_UNITS, _MOST):
        if slots.byte(unit, 0) == _NORMALISATION and (options := slots.child(unit, 1)):
            mean, deviation = (np.array(slots.items(options, slot, "f", _MOST)) for slot in (0, 1))
            if len(mean) == len(deviation) > 0:
                with np.errstate(all="ignore"):
                    ends = (np.array([[0], [255]]) - mean) / deviation
                if np.isfinite(ends).all() and 0 < np.ptp(ends) < 1e6:
                    return float(ends.min()), float(ends.max())
    return None
