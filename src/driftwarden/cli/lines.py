"""Output records as one readable line each. Times are in UTC."""

from driftwarden.report.staleness import stale_message
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.stages.wording import describe_reject

_RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN = range(31, 37)
_COLOURS = {"fault": _RED, "drift": _YELLOW, "model_drift": _MAGENTA, "sensor": _BLUE}
_COLOURS |= dict.fromkeys(("silence", "silent", "stale"), _CYAN)


def describe(record: Alert | Diagnosis | Status | Reject, stale: bool = False) -> str:
    """Control characters in names are written as escapes, so that they cannot steer a terminal."""
    if isinstance(record, Reject):
        return printable(f"rejected  {describe_reject(record)}")
    if isinstance(record, Alert):
        what, text = (
            f"{'late ' * record.late}{record.kind} {record.state}",
            f"{record.severity:>4}  {record.message}",
        )
    elif isinstance(record, Diagnosis):
        what, text = "diagnosis", f"{'':>4}  {_diagnosis(record)}"
    elif stale:
        what, text = "stale", f"{'':>4}  {stale_message(record)}"
    else:
        what, text = record.state, f"{record.severity:>4}  {record.message}"
    return printable(f"{record.time:%Y-%m-%d %H:%M:%S}  {record.asset:<12}  {what:<15} {text}")


def coloured(line: str, record: Alert | Diagnosis | Status | Reject, stale: bool = False) -> str:
    colour = None
    if isinstance(record, Alert):
        colour = _GREEN if record.state == "cleared" else _COLOURS[record.kind]
    elif isinstance(record, Status):
        colour = _COLOURS.get("stale" if stale else record.state)
    return f"\x1b[{colour}m{line}\x1b[0m" if colour else line


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _diagnosis(diagnosis: Diagnosis) -> str:
    verdict = {
        "single": diagnosis.label,
        "ambiguous": f"one of {', '.join(diagnosis.classes)}; best {diagnosis.label}",
        "unfamiliar": f"like no known class; nearest {diagnosis.label}",
        "uncalibrated": f"{diagnosis.label}, uncalibrated",
    }[diagnosis.status]
    return f"{verdict} (confidence {diagnosis.confidence:.2f}, credibility {diagnosis.credibility:.2f})"
