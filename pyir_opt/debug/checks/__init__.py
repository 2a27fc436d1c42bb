"""Writes a test's CHECK lines from what its RUN lines print.

| File | Job |
|---|---|
| `patterns.py` | Turns an output into sections of FileCheck patterns, one for each function |
| `layout.py` | Chooses each section's place in the test, and its prefix |
| `selection.py` | Limits an update to some functions |
| `note.py` | Tells generated lines from those that a person wrote |
"""
