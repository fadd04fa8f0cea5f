"""Computing the same elements in tensors of another rank."""
