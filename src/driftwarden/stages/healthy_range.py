"""What a user declares healthy (`drift.baseline`), and what is excluded from that (`drift.exclude`)."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Self

from driftwarden.schemas.times import FAR_FUTURE, Duration, Span, to_micros

_MOST_SPANS = 1000


class Spans(tuple[Span, ...]):
    """In order of time, and with no overlaps. Users write each as `2025-03-01..2025-04-01`."""

    @classmethod
    def parse(cls, value: object) -> Self:
        merged: list[Span] = []
        for span in sorted(map(_span, _texts(value))):
            if merged and span.start <= merged[-1].end:
                merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
            else:
                merged.append(span)
        if len(merged) > _MOST_SPANS:
            raise ValueError(f"give at most {_MOST_SPANS:,} ranges")
        return cls(merged)


class HealthyRange:
    """The first rows, by their number or a duration, or else the rows in some `Spans`."""

    def __init__(self, value: object) -> None:
        texts = _texts(value)
        self.rows: int | None = None
        self.duration: Duration | None = None
        self.spans = Spans()
        if all(".." in text for text in texts):
            self.spans = Spans.parse(texts)
        elif len(texts) > 1:
            raise ValueError("where there are several healthy ranges, write each as START..END")
        elif texts[0].isdigit():
            self.rows = int(texts[0])
        else:
            self.duration = Duration.parse(texts[0])
        if not (self.rows or self.duration or self.spans):
            raise ValueError("a baseline needs rows, a duration or a range")

    def spans_from(self, first: int) -> Sequence[Span]:
        """For rows that begin at this time. A number of rows has no end in time."""
        return self.spans or [Span(first, first + self.duration if self.duration else FAR_FUTURE)]


def without(spans: Iterable[Span], cuts: Iterable[Span]) -> list[Span]:
    left = list(spans)
    for cut in cuts:
        parts = [
            part
            for span in left
            for part in (Span(span.start, min(span.end, cut.start)), Span(max(span.start, cut.end), span.end))
        ]
        left = [part for part in parts if part.start < part.end]
    return left


def _texts(value: object) -> list[str]:
    return [str(one).strip() for one in (value if isinstance(value, list | tuple) else [value])]


def _span(text: str) -> Span:
    if ".." not in text:
        raise ValueError(f"{text!r} is not a range such as 2025-03-01..2025-04-01")
    times = [datetime.fromisoformat(part.strip()) for part in text.split("..", 1)]
    start, end = (to_micros(time.replace(tzinfo=time.tzinfo or UTC)) for time in times)
    if end <= start:
        raise ValueError(f"the range {text} needs an end after its start")
    return Span(start, end)
