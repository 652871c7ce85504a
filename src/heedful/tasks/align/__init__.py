"""Word alignment as a task. The algorithms are in `heedful.alignment`."""
