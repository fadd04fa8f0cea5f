"""Custom ops as builtin ops: the well-known ones, and those that a user describes."""
