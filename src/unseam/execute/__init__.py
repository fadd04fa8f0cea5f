"""Real engines. They can crash or hang, so they run in a child process with a time limit."""

from unseam.compare.inputs import Sample
from unseam.execute.litert import LiteRT
from unseam.execute.protocol import Engine, GpuSplit, Observation, Run

__all__ = ["Engine", "GpuSplit", "LiteRT", "Observation", "Run", "Sample"]
