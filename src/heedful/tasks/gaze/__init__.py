"""Saliency prediction: where people fixate in a photograph."""
