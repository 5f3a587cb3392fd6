"""Plain values, settings and the model-family table."""
