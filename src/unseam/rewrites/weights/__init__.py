"""Large quantised weights, in forms that a target takes at the size that they have."""
