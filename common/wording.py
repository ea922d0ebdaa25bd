"""How shares and users' names are written, the same on a page and on the terminal."""

from collections.abc import Iterable

ABSENT = "\N{EN DASH}"


def percent(fraction: float | None) -> str:
    """0% and 100% are never the result of rounding."""
    if fraction is None:
        return ABSENT
    text = f"{fraction:.1%}"
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%" if fraction < 1 else text}.get(text, text)


def printable(text: str) -> str:
    """One line in which nothing can steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def some(values: Iterable[object], shown: int = 8) -> str:
    """The first few of a list that may be long."""
    words = [str(value) for value in values]
    more = f" and {len(words) - shown:,} more" if len(words) > shown else ""
    return ", ".join(words[:shown]) + more
