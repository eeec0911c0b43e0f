"""Makes bundles on a workstation. Start from `tripmark_generator.generation.generate`."""
