"""Device profiles: what a CPU and its accelerators cost. Every time from one is an estimate."""

from unseam.profiles.catalogue import DEVICES, default_profile, get_profile
from unseam.profiles.profile import Accelerator, Processor, Profile
from unseam.profiles.work import Work

__all__ = [
    "DEVICES",
    "Accelerator",
    "Processor",
    "Profile",
    "Work",
    "default_profile",
    "get_profile",
]
