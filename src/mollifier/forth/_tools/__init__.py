"""Using a trained sketch: explain, export, trace and invert."""
