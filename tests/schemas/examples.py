"""One record of each kind, with no field left at its default, and a way to compare records."""

from datetime import UTC, datetime

import numpy as np
from msgspec import Struct

from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status, TagChange
from driftwarden.schemas.records import (
    BAD,
    Batch,
    Command,
    Label,
    Labelled,
    Origin,
    Rows,
    Samples,
    Silence,
    Summary,
    Tick,
    Waveform,
)

T0 = 1_800_000_000_000_001
WHEN = datetime(2027, 1, 15, 8, 0, 0, 1, tzinfo=UTC)
TIMES = T0 + np.arange(2)
VALUES = np.array([[0.1, np.nan], [BAD, -2e300]])
ORIGIN = Origin("plant.sensors", 3, 1 << 40)

ALERT = Alert(
    "a1", "e1", "pümp-7", WHEN, WHEN, "drift", "cleared", "recurrent", 350, "Flow is back.",
    [TagChange("flow", 1.5, None, "down")], "returned", WHEN, "seal", ["pump-8"],
)  # fmt: skip
OUTPUTS = {
    "Alert": ALERT,
    "Diagnosis": Diagnosis(
        "d1", "pümp-7", WHEN, "seal", ["seal"], {"seal": 0.6, "normal": 0.01}, 0.99, 0.6, "single"
    ),
    "Status": Status(
        "pümp-7", WHEN, "fault", 600, "A seal leaks.", "seal", WHEN, True, WHEN, ["fault"], 1 << 33,
        {"late": 2}, ["flow"], 0.9, 0.95, 4, ["A note."], WHEN,
    ),
    "Reject": Reject("the time is missing", "plant.sensors", 3, 1 << 40, "pümp-7", "{}"),
}  # fmt: skip


def inputs():
    """By the name of the stored message. Only a batch carries `origin` and `replay` in its value."""
    return {
        "SampleBlock": Samples("pümp-7", ("flow", "°C"), TIMES, VALUES, labels=["", "seal"]),
        "SampleBlock-long": Samples(
            "pümp-7", ("flow", "°C"), TIMES, VALUES[:, :1], np.array([1, 0], np.int32)
        ),
        "Waveform": Waveform(
            "rig", T0, 102400.0, np.array([0.1, -3], np.float32), "drive end", 350.0, "ball"
        ),
        "Label": Label("pümp-7", "WO-1", "seal", T0, T0 + 5, T0 + 9),
        "Command": Command("pümp-7", "shelve", T0, 3_600_000_000, "night shift", "repair"),
    }


def batch():
    rows = Rows("pümp-7", ("flow", "°C"), TIMES, VALUES, True, ["", "seal"])
    records = list(inputs().values())
    for record in records:
        record.origin = ORIGIN
        if isinstance(record, Samples | Waveform):
            record.replay = True
    records += [
        rows,
        Labelled("pümp-7", "WO-1", "seal", [rows]),
        Summary("pümp-7", T0, "watching", ["A note."], True, 7, {"late": 1}, ("flow",), 0.5, T0),
        Silence(ALERT, True),
        Tick(T0, ("plant.sensors/3",)),
        *OUTPUTS.values(),
    ]
    positions = [np.full(2 if type(record) is Samples else 1, index) for index, record in enumerate(records)]
    return Batch("plant.sensors/3", records, positions)


def plain(value):
    """Equal only for the same types and the same bits."""
    if isinstance(value, Struct):
        return type(value).__name__, {name: plain(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return type(value).__name__, [plain(item) for item in value]
    return value
