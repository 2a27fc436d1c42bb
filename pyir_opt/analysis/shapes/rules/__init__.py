"""The shape rules of each dialect, loaded when the first of its ops is met."""
