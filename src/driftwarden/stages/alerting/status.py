"""An asset's open episodes, its shelving, and the status that follows from them."""

from msgspec import Struct, field
from msgspec.structs import replace

from driftwarden.schemas.outputs import Alert, Health, Kind, Status, TimeRange, stable_id
from driftwarden.schemas.records import Summary
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import to_datetime
from driftwarden.stages.alerting.shelf import Shelf
from driftwarden.stages.wording import counted

_NO_ALARM = 1
_MOST_MASKED = 100  # names in a status
_HEALTH: dict[Kind, Health] = {  # the first of these that is open is the asset's state
    "silence": "silent",
    "fault": "fault",
    "drift": "drift",
    "sensor": "sensor",
    "model_drift": "model_drift",
}


@stored()
class StatusBoard(Struct):
    summary: Summary  # the drift stage's latest
    time: int = 0  # of the last row
    open: dict[Kind, Alert] = {}  # the latest alert of each open episode
    shelf: Shelf = field(default_factory=Shelf)

    def post(self, alert: Alert) -> list[Alert]:
        """Gives the alert back, unless the shelf holds it. A late one leaves the present state alone."""
        if not alert.late:
            alert = self._enter(alert)
        return [] if self.shelf.holds(alert) else [alert]

    def _enter(self, alert: Alert) -> Alert:
        """An episode's times never go back, even if the asset's clock does."""
        if (before := self.open.get(alert.kind)) and alert.time < before.time:
            alert = replace(alert, time=before.time)
        if alert.score is not None:
            self.summary = replace(self.summary, score=alert.score)
        if alert.state == "cleared":
            self.open.pop(alert.kind, None)
        else:
            self.open[alert.kind] = alert
        return alert

    def update(self, summary: Summary) -> list[Alert]:
        """If the drift stage has started the asset afresh, gives the clears to post for what it forgot."""
        started_afresh = summary.rows < self.summary.rows
        self.summary, self.time = summary, summary.time
        return [_reset(alert) for alert in self.open.values() if started_afresh and alert.kind != "fault"]

    def status(
        self, time: int, now: int | None, notes: list[str], coverage: float | None, labelled_episodes: int
    ) -> Status:
        """`now` is the latest tick. The notes and figures are the diagnosis's."""
        summary, notes = self.summary, [*self.summary.notes, *notes]
        kinds = [kind for kind in _HEALTH if kind in self.open]
        severity = max((alert.severity for alert in self.open.values()), default=_NO_ALARM)
        state: Health
        if kinds:
            state, message = _HEALTH[kinds[0]], self.open[kinds[0]].message
        elif summary.phase == "learning" or summary.phase == "unwatched":
            state, message = summary.phase, notes.pop(0) if summary.notes else "Learning the baseline."
        elif summary.phase == "off":
            state, message = "off", "The machine is off, so detection is paused."
        else:
            lost = sum(count for reason, count in summary.dropped.items() if reason != "repeated")
            unjudged = f", but {counted(lost, 'update')} could not be judged" if lost else ""
            state, message = "healthy", f"Behaves as in its baseline{unjudged}."
        if len(summary.masked) > _MOST_MASKED:
            notes.append(f"{len(summary.masked):,} tags are masked, and the first {_MOST_MASKED} are named.")
        until = None if self.shelf.until is None else to_datetime(self.shelf.until)
        if until:
            severity, message = _NO_ALARM, f"Shelved until {until:%Y-%m-%d %H:%M} UTC. {message}"
        return Status(
            asset=summary.asset,
            time=to_datetime(time),
            state=state,
            severity=severity,
            message=message,
            fault=self.open["fault"].fault if "fault" in self.open else None,
            heartbeat=None if now is None else to_datetime(now),
            replay=summary.replay,
            shelved_until=until,
            open_episodes=kinds,
            rows=summary.rows,
            dropped=summary.dropped,
            masked=list(summary.masked[:_MOST_MASKED]),
            accuracy=summary.accuracy,
            coverage=coverage,
            labelled_episodes=labelled_episodes,
            notes=notes,
            watched_since=None if summary.watched_since is None else to_datetime(summary.watched_since),
            score=summary.score,
            healthy_ranges=[
                TimeRange(to_datetime(span.start), to_datetime(span.end - 1))
                for span in summary.healthy_ranges
            ],
        )


def _reset(alert: Alert) -> Alert:
    return replace(
        alert,
        id=stable_id(alert.id, "reset"),
        state="cleared",
        reason="reset",
        message="The asset was started afresh, and this episode is no longer followed.",
    )
