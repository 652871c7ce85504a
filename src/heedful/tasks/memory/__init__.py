"""Question answering over a story, with several attention hops over its sentences."""
