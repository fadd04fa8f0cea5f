"""Packing buffers of known lifetimes into an arena."""
