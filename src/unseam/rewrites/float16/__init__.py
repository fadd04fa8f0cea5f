"""Forms that keep the answers of float32, and give them in float16 too."""
