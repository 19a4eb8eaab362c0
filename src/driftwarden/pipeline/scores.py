"""The file with each judged row's score, written in bounded memory."""

from pathlib import Path

import numpy as np
import polars as pl

from driftwarden.schemas.records import Rows

PART_ROWS = 1 << 18
_BLOCK_ROWS = 32  # what a block counts for at least


class ScoreFile:
    """polars cannot add to a Parquet file, so parts are written beside it, and joined at the end."""

    def __init__(self, path: Path) -> None:
        self._path, self._parts = path, list[Path]()
        self._begin_part()

    def _begin_part(self) -> None:
        self._assets, self._times, self._scores = [""], [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
        self._rows = 0

    def add(self, rows: Rows) -> None:
        if rows.scores is not None:
            self._assets.append(rows.asset)
            self._times.append(rows.times.copy())  # or it would keep the whole of its block
            self._scores.append(rows.scores.astype(np.float32))
            self._rows += max(len(rows.times), _BLOCK_ROWS)
            if self._rows >= PART_ROWS:
                self._write_part()

    def _write_part(self) -> None:
        blocks = np.repeat(np.arange(len(self._times)), [len(times) for times in self._times])
        columns = {
            "asset": pl.Series(self._assets).gather(blocks),
            "time": pl.Series(np.concatenate(self._times)).cast(pl.Datetime("us", "UTC")),
            "score": np.concatenate(self._scores),
        }
        self._parts.append(self._path.with_suffix(f".{len(self._parts)}"))
        pl.DataFrame(columns).write_parquet(self._parts[-1], compression="lz4")
        self._begin_part()

    def close(self) -> None:
        self._write_part()
        pl.scan_parquet(self._parts, glob=False).sink_parquet(self._path)
        for part in self._parts:
            part.unlink()
