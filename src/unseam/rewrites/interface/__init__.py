"""Changes to inputs and outputs, each behind an opt-in."""
