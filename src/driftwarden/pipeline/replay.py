"""Publishes recorded input to Kafka, marked as a replay."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from driftwarden.connectors.kafka.publisher import publish_paced
from driftwarden.pipeline.inputs import OnReject, ignore, usable
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Label, reject


def replay(
    records: Iterable[Input | Reject],
    settings: Settings,
    speed: float | None = None,
    on_reject: OnReject = ignore,
    on_sent: Callable[[Input], None] = ignore,
) -> None:
    """At `speed` times the recorded speed, or with None as fast as Kafka takes it."""
    in_order = _with_labels_in_place(usable(records, settings, on_reject), on_reject)
    publish_paced(in_order, settings.kafka, speed, on_sent)


def _with_labels_in_place(records: Iterable[Input], on_reject: OnReject) -> Iterator[Input]:
    """Holds each label until its asset's first samples. A worker waits only a minute for those."""
    held: dict[str, list[Label]] = {}
    started = set()
    for record in records:
        if isinstance(record, Label) and record.asset not in started:
            held.setdefault(record.asset, []).append(record)
        else:
            started.add(record.asset)
            yield from held.pop(record.asset, ())
            yield record
    for label in chain.from_iterable(held.values()):
        on_reject(reject(label, f"label {label.id} is left out: the files have no rows of {label.asset!r}"))
