"""Loading images and training models."""
