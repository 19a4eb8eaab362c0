"""States that release 0.1.0 saved carry on as if the model had never stopped.

Each file is `pack(name, model.state())` of what the function of its name returns, or its test describes.
Never rewrite them.
"""

from pathlib import Path

import numpy as np

from driftwarden import CDMPClassifier, CDMPDetector
from driftwarden.schemas.state import unpack
from tests.models.cdmp.test_detector import machine_with_modes
from tests.models.signals import correlated

STORED = Path(__file__).parent / "stored" / "0.1.0"
ROWS = correlated(0, 2400, 3)
ROWS[600:, 0] += 9
ROWS[1200:, 1] += 9
X = np.random.default_rng(0).random((4000, 3))
Y = np.where((X[:, 0] > X[:, 1]) ^ (np.arange(4000) // 800 % 2 == 1), "high", "low")


def detector():
    """One drift is accepted, and the accept of a second, open one waits for rows."""
    model = CDMPDetector().fit(ROWS[:500])
    model.process(ROWS[500:1000])
    model.accept()
    model.process(ROWS[1000:1215])
    model.accept()
    return model


def classifier():
    """It has trees in its pool."""
    return CDMPClassifier(n_trees=3, max_nodes=31, window=256).learn(X[:1500], Y[:1500])


def saved(name):
    return unpack(name, (STORED / name).read_bytes(), dict)


def test_a_detector_carries_on():
    def rest(model):
        events = [model.episode, *model.process(ROWS[1215:]).events, *model.undo_accept()]
        assert model.undo_accept() == []
        return [(event.state, event.row, event.onset_row, event.reason) for event in events]

    expected = rest(detector())
    assert [reason for *_, reason in expected] == [None, "accepted", "accept undone"]
    assert rest(CDMPDetector.from_state(saved("detector"))) == expected


def test_a_detector_with_modes_keeps_its_episode_and_stays_quiet_between_them():
    """It was fitted on the first 2,100 of these rows, and saved after 9,200."""
    rows, _ = machine_with_modes(0, 10)
    rows[9000:9500, 4] += 12
    rows[-200:, 2] += 12
    result = CDMPDetector.from_state(saved("modes")).process(rows[9200:])
    assert result.active[:300].all() and not result.active[600:-200].any() and result.active[-150:].all()
    assert result.events[-1].tags[0].name == 2


def test_a_classifier_carries_on():
    old, new = CDMPClassifier.from_state(saved("classifier")), classifier()
    assert old.predict_learn(X[1500:], Y[1500:]).tolist() == new.predict_learn(X[1500:], Y[1500:]).tolist()
    assert old.counts == new.counts and old.counts["recalls"] > 0
