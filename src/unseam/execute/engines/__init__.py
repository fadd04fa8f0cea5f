"""The back ends that run a partition in this process, found by name."""

from unseam.execute.engines.advice import flex_advice
from unseam.execute.engines.probing import probe
from unseam.execute.engines.registry import backend_names, get_backend

__all__ = ["backend_names", "flex_advice", "get_backend", "probe"]
