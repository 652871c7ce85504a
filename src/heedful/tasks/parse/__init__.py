"""Semantic parsing: from a question to its logical form."""
