"""Other ways to look at a module and its passes, a file for each flag."""
