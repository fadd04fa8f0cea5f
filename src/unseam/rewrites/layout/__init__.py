"""Removing transposes, by merging them and by choosing the order of axes between them."""
