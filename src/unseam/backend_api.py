"""What a back end of your own is made from. Register it in the group `unseam.backends`."""

from unseam.execute.interface import (
    ALIGNMENT,
    OVERRUN,
    Backend,
    BackendError,
    Device,
    Executable,
    Part,
    Reads,
    Settings,
    Writes,
)

__all__ = [
    "ALIGNMENT",
    "OVERRUN",
    "Backend",
    "BackendError",
    "Device",
    "Executable",
    "Part",
    "Reads",
    "Settings",
    "Writes",
]
