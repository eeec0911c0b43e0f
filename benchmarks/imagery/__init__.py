"""The benchmarks of `tripmark imagery`."""
