"""Ownership of segmentation models: two marks, and evidence that a third party can check."""
