"""What users give every command: models, targets and shapes."""
