"""Real engines. They can crash or hang, so they run in a child process with a time limit."""

from typing import TYPE_CHECKING

from unseam.execute.protocol import Engine, GpuSplit, Observation, Run, Sample

__all__ = ["Engine", "GpuSplit", "LiteRT", "Observation", "Run", "Sample"]

if TYPE_CHECKING:
    from unseam.execute.litert import LiteRT
else:

    def __getattr__(name):
        """`LiteRT` needs the IR and the file format, which the child starts quicker without."""
        if name != "LiteRT":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from unseam.execute.litert import LiteRT

        return LiteRT
