"""Sentence alignment: which groups of sentences in two documents translate each other."""
