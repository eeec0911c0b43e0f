"""Learning a subject. This is the package's only use of torch."""
