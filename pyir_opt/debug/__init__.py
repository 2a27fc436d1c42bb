"""Tools that show what the passes did."""
