"""Word alignment in NumPy and Numba. Nothing here imports PyTorch."""
