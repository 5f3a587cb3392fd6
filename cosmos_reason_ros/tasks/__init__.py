"""For each task, a pure prompt and a pure parser."""
