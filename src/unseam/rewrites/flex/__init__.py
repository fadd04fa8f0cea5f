"""Select TF (Flex) ops as builtin ops. None of this needs TensorFlow."""
