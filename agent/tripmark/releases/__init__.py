"""Releases: a bundle and its model as they travel, and as they are installed on a device."""
