"""The cheapest placement of a graph over several processors."""
