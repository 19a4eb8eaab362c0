"""The files that a run writes, and its summary."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.records import Output, Record
from driftwarden.stages.wording import counted

_SHOWN = 20


class Results:
    """Diagnoses and rejects are written as they come. Alerts are few, and are written last, in time order.

    All files are written in `draft`, and replace those of an earlier run only if this one succeeds.
    """

    def __init__(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=".partial-", dir=out)
        self.out, self.draft = out, Path(self._scratch.name)
        self.alerts: list[Alert] = []
        self.status: dict[str, Status] = {}
        self.first_rejects: list[Reject] = []
        self.counts: Counter[type] = Counter()
        self._files = {
            Diagnosis: (self.draft / "diagnoses.jsonl").open("wb"),
            Reject: (self.draft / "rejects.jsonl").open("wb"),
        }

    def __enter__(self) -> Self:
        return self

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Alert):
                self.alerts.append(record)
            elif isinstance(record, Status):
                self.status[record.asset] = record
            elif isinstance(record, Diagnosis | Reject):
                self._files[type(record)].write(_line(record))
                self.counts[type(record)] += 1
                if isinstance(record, Reject) and len(self.first_rejects) < _SHOWN // 4:
                    self.first_rejects.append(record)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._scratch:
            for file in self._files.values():
                file.close()
            if failure:
                return
            self.alerts.sort(key=lambda alert: (alert.time, alert.asset))
            self.status = dict(sorted(self.status.items()))
            (self.draft / "alerts.jsonl").write_bytes(b"".join(map(_line, self.alerts)))
            (self.draft / "status.jsonl").write_bytes(b"".join(map(_line, self.status.values())))
            for path in self.draft.iterdir():
                path.replace(self.out / path.name)

    def summary(self) -> Iterator[str]:
        """Lines on each asset's state at the end, worst first, and on what could not be used."""
        episodes = Counter(alert.asset for alert in self.alerts if alert.state == "raised")
        worst_first = sorted(self.status.values(), key=lambda s: (-s.severity, -episodes[s.asset]))
        for status in worst_first[:_SHOWN]:
            facts = [counted(status.rows, "row"), counted(episodes[status.asset], "episode")]
            facts += [
                f"{counted(count, 'update')} dropped ({reason})" for reason, count in status.dropped.items()
            ]
            if status.accuracy is not None:
                facts.append(f"running accuracy {status.accuracy:.1%}")
            if status.coverage is not None:
                labelled = counted(status.labelled_episodes, "labelled episode")
                facts.append(f"coverage {status.coverage:.1%} in {labelled}")
            yield f"{status.asset}: {', '.join(facts)}; ends as {status.state}. {status.message}"
            yield from (f"  {note}" for note in status.notes)
        if len(worst_first) > _SHOWN:
            yield f"... and {len(worst_first) - _SHOWN:,} more assets in {self.out / 'status.jsonl'}"
        yield from map(describe_reject, self.first_rejects)
        if more := self.counts[Reject] - len(self.first_rejects):
            yield f"... and {more:,} more in {self.out / 'rejects.jsonl'}"


def describe_reject(reject: Reject) -> str:
    place = f"{reject.topic}, line {reject.offset}" if reject.offset else reject.topic or reject.asset
    return f"{place}: {reject.reason}"


def _line(record: Output) -> bytes:
    return encode_output(record, "json") + b"\n"
