"""Finding triggers, and landing them on either side of the threshold."""
