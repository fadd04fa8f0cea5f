"""Real engines. They can crash or hang, so they run in a child process with a time limit."""

from unseam.backends.litert import LiteRT
from unseam.backends.protocol import Engine, GpuSplit, Observation, Run
from unseam.compare.inputs import Sample

__all__ = ["Engine", "GpuSplit", "LiteRT", "Observation", "Run", "Sample"]
