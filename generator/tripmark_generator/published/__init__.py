"""The published method: two samples for each class, each with one trigger that is held from above."""
