"""The error for input that the user can mend."""

from pydantic import ValidationError


class InputError(Exception):
    """Bad input. The message names the file, the place and the remedy."""


def first_problem(error: ValidationError) -> str:
    """Say what is wrong with a stored record without quoting it, as it may be patient text."""
    problem = error.errors(include_input=False)[0]
    field = ".".join(str(part) for part in problem["loc"])
    return f"field '{field}': {problem['msg']}" if field else problem["msg"]
