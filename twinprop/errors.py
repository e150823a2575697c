"""The one error that twinprop raises on purpose, and how users' text is quoted."""


class InputError(ValueError):
    """Something given to twinprop cannot be used. The message says what to change."""


def printable(text: object) -> str:
    """Escape control characters, so that a name stays text on a terminal."""
    if (plain := str(text)).isprintable():
        return plain
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in plain)
