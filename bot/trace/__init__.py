"""Runs a user's command and catches the overwriting line as it executes."""
