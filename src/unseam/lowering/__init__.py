"""Formulas as builtin ops, for rewrites and for WebNN. None looks at a target, or declines."""
