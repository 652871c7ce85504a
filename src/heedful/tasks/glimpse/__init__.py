"""Image classification with visual attention."""
