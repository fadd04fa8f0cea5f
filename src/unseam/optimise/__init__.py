"""Choosing rewrites, applying them, and testing the result."""
