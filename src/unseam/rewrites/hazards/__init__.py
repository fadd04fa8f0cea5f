"""Cures for graphs that a delegate accepts and then computes wrongly, or fails to load."""
