"""The canonical forms of the ops that a linalg body may hold, in one module for each dialect."""
