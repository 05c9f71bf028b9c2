"""Finds the line behind PyTorch's "modified by an inplace operation" error, and patches it."""

__version__ = "0.1.0"
