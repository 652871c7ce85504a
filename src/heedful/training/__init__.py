"""The trainer, and the batching and configuration that tasks give it."""
