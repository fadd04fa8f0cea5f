"""Removing what is constant, redundant or needlessly roundabout."""
