"""Converts models for deployment."""
