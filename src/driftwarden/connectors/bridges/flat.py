"""Alerts and status as SCADA takes them: the same keys every time, and no nested values."""

from datetime import datetime

from driftwarden.connectors.bridges.feed import Present
from driftwarden.report.staleness import stale_message
from driftwarden.schemas.outputs import Alert, TagChange

Flat = dict[str, str | int | float | bool | datetime | None]

FLAT_TAGS = 3
STATE_CODES = {
    "stale": 0,  # what a tag with no value shows, so it must not mean healthy
    "healthy": 1,
    "learning": 2,
    "off": 3,
    "model_drift": 4,
    "sensor": 5,
    "silent": 6,
    "drift": 7,
    "fault": 8,
    "unwatched": 9,
}


def branch(replay: bool) -> str:
    return "replay" if replay else "live"


def one_level(name: str) -> str:
    """A name as one level of an MQTT topic or a node id. Percent-decoding gives it back."""
    return "".join(
        letter
        if letter.isprintable() and letter not in "/+#%;"
        else "".join(f"%{byte:02X}" for byte in letter.encode())
        for letter in name
    )


def flat_alert(alert: Alert, replay: bool) -> Flat:
    flat: Flat = {field: getattr(alert, field) for field in alert.__struct_fields__ if field != "tags"}
    flat |= {
        "message": _marked(alert.message, replay),
        "assets": ", ".join(alert.assets),
        "active": alert.state != "cleared",
        "replay": replay,
    }
    for index in range(FLAT_TAGS):
        for field in TagChange.__struct_fields__:
            flat[f"tag{index + 1}_{field}"] = (
                getattr(alert.tags[index], field) if alert.tags[index:] else None
            )
    return flat


def flat_status(present: Present) -> Flat:
    status = present.status
    state = "stale" if present.stale else status.state
    return {
        "asset": status.asset,
        "state": state,
        "state_code": STATE_CODES[state],
        "severity": status.severity,
        "message": _marked(stale_message(status) if present.stale else status.message, present.replay),
        "fault": status.fault,
        "score": status.score,
        "heartbeat": status.heartbeat,
        "time": status.time,
        "shelved": status.shelved_until is not None,
        "stale": present.stale,
        "replay": present.replay,
    }


def _marked(message: str, replay: bool) -> str:
    return f"[REPLAY] {message}" if replay else message
