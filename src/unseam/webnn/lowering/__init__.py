"""From a WebNN graph to LiteRT's ops. One module per family of operations."""

from unseam.webnn.lowering.data_types import from_carrier, to_carrier
from unseam.webnn.lowering.graph import lower

__all__ = ["from_carrier", "lower", "to_carrier"]
