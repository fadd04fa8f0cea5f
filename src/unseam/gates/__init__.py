"""Gates: what a placement must meet for a build to pass."""
