"""Training for the sketches that `_python/interpreter` runs."""
