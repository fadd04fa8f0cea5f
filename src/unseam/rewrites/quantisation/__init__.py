"""Moving between quantised and real values."""
