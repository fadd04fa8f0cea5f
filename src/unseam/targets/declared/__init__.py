"""Targets that users declare, in a TOML file or through an entry point."""
