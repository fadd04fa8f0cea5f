"""Mending files that a converter wrote slightly wrong."""
