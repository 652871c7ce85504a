"""Translation: raw text in, text out, with the attention between their words."""
