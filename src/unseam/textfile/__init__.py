"""Text files that people write or paste: their encodings, and TOML with errors that give a line."""
