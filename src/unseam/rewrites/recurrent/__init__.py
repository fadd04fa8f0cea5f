"""Recurrent ops written out step by step, and state that outlives a call."""
