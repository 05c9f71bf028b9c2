"""Serving and set-up: the web processes, the Action's entry, registration and checks."""
