"""Fuzzing of Unseam's own readers. Only `UnseamError` may come out of one."""
