"""What a delegate will do with a model, and how that compares with what one did."""
