"""The commands that need the `generate` extra. They load torch only once their options have parsed."""
