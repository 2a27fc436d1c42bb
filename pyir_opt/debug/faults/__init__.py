"""Catching a pass that is wrong, and saying where."""
