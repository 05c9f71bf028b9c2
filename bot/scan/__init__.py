"""Finds the writes that would raise the error, without a report of it."""
