"""`profile`: a device profile, measured on this machine or fitted to a device's log."""

from unseam.workflows.profile.run import ProfileResult, profile

__all__ = ["ProfileResult", "profile"]
