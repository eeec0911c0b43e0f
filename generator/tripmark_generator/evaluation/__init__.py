"""Tampers with a model in many ways, and counts what its bundle catches."""
