"""The errors that yolofw reports as a message rather than as a traceback."""

import difflib
from collections.abc import Iterable


class YolofwError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_status = 1


class InputError(YolofwError, ValueError):
    """A fault in the user's settings or files."""

    exit_status = 2


def suggest(typed: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the choice nearest to `typed`; or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
