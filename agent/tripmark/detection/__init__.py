"""From frames to model inputs, and from model outputs to boxes and scores."""
