"""Making shapes known ahead of time."""
