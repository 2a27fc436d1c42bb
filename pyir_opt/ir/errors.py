"""Errors that have no source location yet."""


class Invalid(Exception):
    """A broken rule. The parser or the verifier catches it and adds the location."""


def require(condition: object, message: str) -> None:
    """Raise `Invalid` unless the condition holds."""
    if not condition:
        raise Invalid(message)
