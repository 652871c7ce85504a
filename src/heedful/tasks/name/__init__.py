"""Function naming: suggestions from a function's body, and detection of misleading names."""
