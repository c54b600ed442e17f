"""Errors that a user can act on."""


class UnhazeError(Exception):
    """Its message is one line that names the cause and, where there is one, the remedy."""


class UnsupportedError(UnhazeError):
    """A node of a network that cannot be run exactly."""

    def __init__(self, node: str, problem: str, remedy: str) -> None:
        super().__init__(f"node '{node}': {problem}; {remedy}")
