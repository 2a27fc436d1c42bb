"""Facts about a program, computed without changing it."""
