"""A recorded graph as an ONNX file, for pywebnn's `convert_to_onnx`. Nothing here runs a graph."""

from unseam.webnn.onnx.export import to_onnx

__all__ = ["to_onnx"]
