"""Static memory plans: for a model, as TFLite Micro runs it, or for a table of lifetimes."""
