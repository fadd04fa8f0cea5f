"""Inputs to try a model on, and measures of how far two answers differ."""
