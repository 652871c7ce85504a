"""Cloze questions: predict the entity that fills the blank in a question about a passage."""
