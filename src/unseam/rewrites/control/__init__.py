"""Putting the ops of a subgraph in the place of the op that calls it."""
