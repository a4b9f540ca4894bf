"""Users' text on a terminal."""


def printable(value: object) -> str:
    """Labels and file names come from users, and must not steer a terminal."""
    return "".join(sign if sign.isprintable() else "?" for sign in str(value))
