"""Reads the folders under `rules/`."""
