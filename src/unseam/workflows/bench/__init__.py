"""Timing models and bundles."""
