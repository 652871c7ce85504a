"""Putting the candidate answers to a question in order."""
