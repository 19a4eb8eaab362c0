"""Ready-made output records, for the tests of all that reads them."""

from datetime import UTC, datetime, timedelta

from driftwarden.schemas.outputs import Alert, Diagnosis, Status, TagChange

START = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def alert(id, asset="pump", state="raised", second=100, **fields):
    usual = {
        "episode": f"episode-{id}",
        "onset": at(second - 10),
        "kind": "drift",
        "drift_type": "abrupt",
        "severity": 350,
        "message": f"Alert {id}.",
        "tags": [TagChange("flow", 1.0, 2.5, "up")],
    }
    return Alert(id=id, asset=asset, state=state, time=at(second), **usual | fields)


def status(asset="pump", state="healthy", age=0, **fields):
    """`age` is that of its heartbeat, in seconds."""
    usual = {
        "severity": 1,
        "message": f"It is {state}.",
        "heartbeat": datetime.now(UTC) - timedelta(seconds=age),
    }
    return Status(asset=asset, time=at(1000), state=state, **usual | fields)


def diagnosis(second, classes=("normal",), asset="pump"):
    verdict = ("unfamiliar", "single", "ambiguous")[min(len(classes), 2)]
    p_values = dict.fromkeys(("normal", "leak", "wear"), 0.01) | dict.fromkeys(classes, 0.5)
    label = classes[0] if classes else "normal"
    return Diagnosis(f"d{second}", asset, at(second), label, list(classes), p_values, 0.99, 0.5, verdict)
