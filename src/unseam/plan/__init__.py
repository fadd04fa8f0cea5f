"""Placing a model over back ends, at load time or ahead of it."""
