"""The W3C Web Neural Network API, on LiteRT. `import unseam.webnn as webnn` stands in for pywebnn.

The names below are public, and the modules of this package are internal.
"""

from unseam._version import __version__
from unseam.webnn.asynchronous import AsyncMLContext
from unseam.webnn.builder import MLGraphBuilder
from unseam.webnn.context import ML, MLContext
from unseam.webnn.devices import MLDevice
from unseam.webnn.errors import FileError, InvalidStateError, OperationError, ValidationError
from unseam.webnn.graph import MLGraph
from unseam.webnn.operand import MLOperand
from unseam.webnn.tensor import MLTensor

__all__ = [
    "ML",
    "AsyncMLContext",
    "FileError",
    "InvalidStateError",
    "MLContext",
    "MLDevice",
    "MLGraph",
    "MLGraphBuilder",
    "MLOperand",
    "MLTensor",
    "OperationError",
    "ValidationError",
    "__version__",
]
