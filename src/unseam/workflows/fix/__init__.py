"""`fix`: the same model in the targets' vocabulary, verified."""
