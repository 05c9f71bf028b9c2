"""Answering an issue: from an event to a comment and a pull request."""
