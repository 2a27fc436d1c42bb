"""What a pass changed: `listing` gives the lines, `alignment` pairs them, `hunks` groups them."""
