"""The model directory and its migrations."""
