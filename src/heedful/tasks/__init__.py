"""A folder for each task: its data, its models and its metric."""
