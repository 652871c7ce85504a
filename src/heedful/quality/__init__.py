"""Checks of a translation: definite faults, and the risk of an error in meaning."""
