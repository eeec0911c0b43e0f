"""Measurements on the real detectors in `../shared`. `docs/benchmarks.md` holds the results."""
