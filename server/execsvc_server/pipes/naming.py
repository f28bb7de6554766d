"""How the operator's settings, and the statistics, tell a pipe's function from a model."""

FUNCTION_PREFIX = "function:"


def names_a_function(through: str) -> bool:
    return through.startswith(FUNCTION_PREFIX)
