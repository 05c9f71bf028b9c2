"""Durable jobs: the store, the workers and their chores."""
