"""Near functions, for ops with no exact form on a target. Each needs `--allow approximate`."""
