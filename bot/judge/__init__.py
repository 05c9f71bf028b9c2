"""Weighs faults against a report, steers the search by it, and gives the verdict."""
