"""The text pipeline around a translation model. No module here imports PyTorch."""
