"""Cures for graphs that a delegate accepts and computes wrongly."""
