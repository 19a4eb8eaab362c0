"""The files that a run writes."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from driftwarden.pipeline.inputs import OnReject
from driftwarden.pipeline.scores import ScoreFile
from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.records import Output, Record, Rows

FILES = ("alerts.jsonl", "diagnoses.jsonl", "status.jsonl", "rejects.jsonl", "scores.parquet", "report.html")


class Results:
    """Scores, diagnoses and rejects are written as they come. Alerts are few: they come last, in time order.

    All files are written in `draft`, and replace those of an earlier run only if this one succeeds.
    """

    def __init__(self, out: Path, on_reject: OnReject) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._scratch = TemporaryDirectory(prefix=".partial-", dir=out)
        self.out, self.draft = out, Path(self._scratch.name)
        self.alerts: list[Alert] = []
        self.status: dict[str, Status] = {}
        self._on_reject = on_reject
        self._scores = ScoreFile(self.draft / "scores.parquet")
        self._files = {
            Diagnosis: (self.draft / "diagnoses.jsonl").open("wb"),
            Reject: (self.draft / "rejects.jsonl").open("wb"),
        }

    def __enter__(self) -> Self:
        return self

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Rows):
                self._scores.add(record)
            elif isinstance(record, Alert):
                self.alerts.append(record)
            elif isinstance(record, Status):
                self.status[record.asset] = record
            elif isinstance(record, Diagnosis | Reject):
                self._files[type(record)].write(_line(record))
                if isinstance(record, Reject):
                    self._on_reject(record)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._scratch:
            for file in self._files.values():
                file.close()
            if failure:
                return
            self._scores.close()
            self.alerts.sort(key=lambda alert: (alert.time, alert.asset))
            self.status = dict(sorted(self.status.items()))
            (self.draft / "alerts.jsonl").write_bytes(b"".join(map(_line, self.alerts)))
            (self.draft / "status.jsonl").write_bytes(b"".join(map(_line, self.status.values())))
            for path in self.draft.iterdir():
                path.replace(self.out / path.name)


def _line(record: Output) -> bytes:
    return encode_output(record, "json") + b"\n"
