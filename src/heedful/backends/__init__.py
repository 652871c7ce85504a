"""Implementations of `TranslationBackend`."""
