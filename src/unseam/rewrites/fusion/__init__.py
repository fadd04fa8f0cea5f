"""Absorbing cheap ops into the op beside them."""
