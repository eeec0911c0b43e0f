"""Ownership of segmentation models: `python -m benchmarks.ownership --out DIR`."""
