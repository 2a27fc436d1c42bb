"""The `.lark` files that define the syntax. Installed as `pyir_opt_grammar`."""
