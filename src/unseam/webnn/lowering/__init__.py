"""From a WebNN graph to LiteRT's ops. One module per family of operations."""

from unseam.webnn.lowering.data_types import from_carrier, to_carrier
from unseam.webnn.lowering.graph import Lowered, lower

__all__ = ["Lowered", "from_carrier", "lower", "to_carrier"]
