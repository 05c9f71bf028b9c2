"""Fixes to the training loop: early steps, carried graphs and early updates of weights."""
