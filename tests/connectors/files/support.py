"""One small recording, and ways to compare what is read with it."""

from datetime import UTC, datetime, timedelta

import numpy as np

from driftwarden.connectors.files.recording import read_recordings
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import to_micros

TIMES = [datetime(2024, 3, 14, 22, tzinfo=UTC) + timedelta(minutes=10 * row) for row in range(30)]
TEMP = [20.25 + (row * 7 % 11) / 4 for row in range(30)]
FLOW = [1200.5 + (row * 5 % 13) * 10 for row in range(30)]


def write(folder, text, name="pump.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def lines(template):
    """The recording by a template: t is the time, a and b the values, A and B those with decimal commas."""
    return "".join(
        template.format(
            n=row,
            t=time,
            local=time - timedelta(hours=5),
            s=int(time.timestamp()),
            second=int(time.timestamp()) % 86400,
            days=time.timestamp() / 86400 + 25569,
            a=a,
            b=b,
            A=str(a).replace(".", ","),
            B=str(b).replace(".", ","),
        )
        + "\n"
        for row, (time, a, b) in enumerate(zip(TIMES, TEMP, FLOW, strict=True))
    )


def expected(temp="temp", flow="flow", asset="pump"):
    times = list(map(to_micros, TIMES))
    series = {(asset, temp): TEMP, (asset, flow): FLOW}
    return {key: list(zip(times, values, strict=True)) for key, values in series.items() if key[1]}


class Read:
    """All that some files give: `series` has the (time, value) pairs that were sent, by asset and tag."""

    def __init__(self, *paths, **settings):
        self.notes = []
        self.records = list(read_recordings(paths, FileSettings(**settings), notes=self.notes))
        self.rejects = [record for record in self.records if isinstance(record, Reject)]
        self.blocks = [record for record in self.records if isinstance(record, Samples)]
        self.labels = [label for block in self.blocks for label in block.labels or ()]
        self.series = {}
        for block in self.blocks:
            for row, column in zip(*np.nonzero(~np.isnan(block.values)), strict=True):
                tag = block.tags[column if block.columns is None else block.columns[row]]
                pair = int(block.times[row]), float(block.values[row, column])
                self.series.setdefault((block.asset, tag), []).append(pair)

    def values(self, tag, asset="pump"):
        return [value for _, value in self.series[asset, tag]]

    def times(self, tag, asset="pump"):
        return [time for time, _ in self.series[asset, tag]]
