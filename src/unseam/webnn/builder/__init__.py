"""`MLGraphBuilder`, with a module for each family of operations."""

from unseam.webnn.builder.graph_builder import MLGraphBuilder

__all__ = ["MLGraphBuilder"]
