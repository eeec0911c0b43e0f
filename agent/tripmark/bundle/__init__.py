"""The bundle: secret frames and the signed answers to them. `docs/formats.md` specifies it."""
