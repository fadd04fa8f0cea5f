"""Whether the numbers are still right, and if not, which op goes wrong first."""
