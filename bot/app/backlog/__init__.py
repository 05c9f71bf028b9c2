"""Diagnoses the issues that were filed before the bot came, and answers them when asked to."""
