"""Patches for the writes that torch refuses outright, and for inference tensors."""
