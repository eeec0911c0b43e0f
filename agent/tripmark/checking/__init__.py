"""Asking a detector about a bundle's frames, and judging its answers."""
