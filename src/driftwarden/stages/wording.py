"""Pieces of the sentences that operators read."""

from collections.abc import Sequence


def number(value: float, beside: float | None = None) -> str:
    """Four digits, or as many more as it takes to tell it from the value `beside` it."""
    digits = next((d for d in range(4, 10) if beside is None or f"{value:.{d}g}" != f"{beside:.{d}g}"), 4)
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(items: Sequence[str], total: int | None = None, most: int = 3) -> str:
    """Such as "a, b, c and 4 more"."""
    shown = list(items[:most])
    if more := (len(items) if total is None else total) - len(shown):
        shown.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
