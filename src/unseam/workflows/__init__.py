"""One module per command: the typed functions that the package exports."""
