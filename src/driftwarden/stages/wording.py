"""Pieces of the sentences that operators read."""

from collections.abc import Sequence

from driftwarden.schemas.outputs import Reject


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


def reject_place(reject: Reject) -> str:
    """Such as "pump.csv, line 12" for a file, or "plant.sensors, partition 0, offset 7, pump-3"."""
    place = [reject.topic, reject.offset and f"line {reject.offset}"]
    if reject.partition is not None:
        place = [reject.topic, f"partition {reject.partition}", f"offset {reject.offset}"]
    return ", ".join(str(part) for part in (*place, reject.asset) if part)


def describe_reject(reject: Reject) -> str:
    line = ": ".join(filter(None, (reject_place(reject), reject.reason)))
    return f"{line}  [{reject.excerpt}]" if reject.excerpt else line
