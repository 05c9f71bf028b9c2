"""Helpers of inject_faults.py."""
