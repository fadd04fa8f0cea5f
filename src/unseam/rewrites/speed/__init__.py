"""Other forms of the same function, which a CPU computes faster."""
