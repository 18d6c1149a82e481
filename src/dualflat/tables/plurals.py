"""A number with its noun."""


def counted(n: int, noun: str) -> str:
    """As in "1 group" and "3 groups"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
