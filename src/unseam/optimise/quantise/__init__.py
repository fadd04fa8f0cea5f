"""Quantisation: turning a float model into one that an integer chip takes."""
