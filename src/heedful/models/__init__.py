"""Networks that tasks build their models from."""
