"""Moments at which a state is stored. Each gives a plant's options, and the records before and after."""

from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from driftwarden.schemas.records import BAD, Command, Origin, Tick, Waveform
from driftwarden.schemas.times import SECOND
from driftwarden.stages.assembly import updates
from tests.stages.drive import Plant
from tests.stages.streams import at, long, noise, pieces, wide


def ticks(first, last, sources=("plant.sensors/0",)):
    return [Tick(at(second), sources) for second in range(first, last, 5)]


def warming_up():
    before, after = pieces(wide(noise(40)), [5])
    return {}, [before], [after]


def learning_between_pauses():
    """With a bad sensor, and stamps that are coarser than the samples."""
    values = noise(900, 2)
    values[300:400, 1] = BAD
    stamps = (np.arange(100) // 2 + 5000 * np.arange(9)[:, None]).ravel()
    before, after = pieces(wide(values, stamps), [350])
    return {"drift": {"baseline": 600}}, [before], [after]


def holding_updates():
    samples = long(wide(noise(40, 2)))
    parts = [updates.take(samples, samples.columns == tag) for tag in range(2)]
    for partition, part in enumerate(parts):
        part.origin = Origin("gateway", partition, 0)
    return {"live": True}, parts[:1], [parts[1], *ticks(0, 15, ("gateway/0", "gateway/1"))]


def within_a_window():
    signal = np.random.default_rng(0).normal(size=(8, 1300)).astype(np.float32)
    messages = [
        Waveform("fan", at(0) + index * 1_300_000, 1000, samples, channel, rpm=300)
        for index, samples in enumerate(signal)
        for channel in "xy"
    ]
    return {}, messages[:7], messages[7:]


def accepting_while_shelved():
    values = noise(1000, 2)
    values[700:, 1] += 8
    healthy, drifting, after = pieces(wide(values), [600, 715])
    before = [healthy, Command("pump", "shelve", at(0), 60 * SECOND), drifting, Command("pump", "accept", 0)]
    return {}, before, [Command("pump", "unshelve", 0), after, Command("pump", "undo_accept", 0)]


def in_an_outage():
    before, after = zip(*(pieces(wide(noise(40, 2), asset=name), [20]) for name in "abc"), strict=True)
    return {"live": True}, [*before, *ticks(0, 110)], [*after, *ticks(110, 120)]


def in_a_model_drift():
    values = np.random.default_rng(0).random((4000, 2))
    labels = np.where((values[:, 0] > 0.5) ^ (np.arange(4000) >= 2500), "high", "low").tolist()
    before, after = pieces(wide(values, labels=labels), [2650])
    return {"diagnosis": {"learn": False}, "drift": {"history_kib": 64}}, [before], [after]


SITUATIONS = (
    warming_up,
    learning_between_pauses,
    holding_updates,
    within_a_window,
    accepting_while_shelved,
    in_an_outage,
    in_a_model_drift,
)


def store_situations(folder):
    for situation in SITUATIONS:
        options, before, _ = situation()
        with ZipFile(folder / f"{situation.__name__}.zip", "x", ZIP_DEFLATED) as archive:
            for index, stage in enumerate(Plant(**options).send(*before).stages):
                for key in sorted(stage.take_changed()):
                    archive.writestr(f"{index}/{key}", stage.save(key))


def restore_situation(path, plant):
    with ZipFile(path) as archive:
        for name in archive.namelist():
            index, key = name.split("/")
            plant.stages[int(index)].restore(key, archive.read(name))
    return plant
