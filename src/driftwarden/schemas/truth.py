"""Ground truth: what really happened to an asset. A truth file has one JSON object per line."""

from datetime import datetime
from typing import Literal

from msgspec import Struct


class Truth(Struct):
    asset: str
    start: datetime
    end: datetime
    drift_type: Literal["abrupt", "gradual", "incremental", "recurrent"] | None = None
    label: str | None = None  # the fault class
    description: str = ""
