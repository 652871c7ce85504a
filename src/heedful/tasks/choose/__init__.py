"""Multiple-choice questions about a passage."""
