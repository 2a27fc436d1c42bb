"""Simplifies affine expressions, and composes a map with the ops that give its operands."""
