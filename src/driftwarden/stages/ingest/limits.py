"""The limits on what a record may hold."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.messages import Row, Updates
from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.gateways.values import EARLIEST, LATEST
from driftwarden.schemas.memo import Memo
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import FLEET, Command, Input, Label, Samples, Waveform, reject
from driftwarden.schemas.times import DAY, SECOND

LONGEST_NOTE = 4096
_LONGEST_SHELVING = 200 * 365 * DAY
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def admit(record: Input, settings: IngestSettings) -> Reject | None:
    """Says why a record is refused, or nothing if it is within the limits."""
    try:
        check(record, settings)
    except UserError as error:
        refusal = reject(record, str(error))
        refusal.asset = valid_text(record.asset[: settings.max_name_length])
        return refusal
    return None


def valid_text(text: str) -> str:
    return _NOT_TEXT.sub("\ufffd", text)


def check(part: Row | Updates | Input, settings: IngestSettings) -> None:
    """Raises UserError. The times of a Row and of Updates were checked when they were read."""
    longest = settings.max_name_length
    _asset(part.asset, longest)
    if isinstance(part, Row):
        _checked_tags((part.tags, settings.max_tags, longest))
        if part.label:
            _name(part.label, "label", longest)
    elif isinstance(part, Updates):
        _updated_tags(part.tags, settings.max_tags, longest)
    elif isinstance(part, Samples):
        _checked_tags((part.tags, settings.max_tags, longest))
        if len(part.times):
            _times(part.times.min(), part.times.max())
        for label in sorted(set(part.labels or ()) - {""}):
            _name(label, "label", longest)
    elif isinstance(part, Waveform):
        _waveform(part, longest)
    elif isinstance(part, Label):
        _label(part, longest)
    else:
        _command(part)


def _name(name: str, what: str, longest: int) -> None:
    if not name or name.isspace():
        raise UserError(f"the {what} has an empty name")
    if len(name) > longest:
        raise UserError(f"the {what} {name[:40]!r}... has over {longest} characters (ingest.max_name_length)")
    if not name.isprintable() and _NOT_TEXT.search(name):
        raise UserError(f"the {what} {name!r} has a character that is not text")


@lru_cache(maxsize=1 << 15)
def _asset(name: str, longest: int) -> None:
    _name(name, "asset", longest)
    if name == FLEET:
        raise UserError(f"the asset's name {FLEET!r} is reserved for alerts about many assets")


def _tags(tags: tuple[str, ...], most: int, longest: int) -> None:
    if not tags:
        raise UserError("there are no values")
    if len(set(tags)) < len(tags):
        raise UserError("a tag is named twice")
    _updated_tags(tags, most, longest)


_checked_tags = Memo[tuple[tuple[str, ...], int, int], None](
    lambda key: _tags(*key), lambda key: len(key[0])
).__getitem__


def _updated_tags(tags: Sequence[str], most: int, longest: int) -> None:
    if len(tags) > most and (count := len(set(tags))) > most:
        raise UserError(f"{count} tags are more than the {most} allowed (ingest.max_tags)")
    if not ("".join(tags).isprintable() and all(map(str.strip, tags)) and max(map(len, tags)) <= longest):
        for tag in tags:
            _name(tag, "tag", longest)


def _times(*times: float | None) -> None:
    if any(time is not None and not EARLIEST <= time < LATEST for time in times):
        raise UserError("a time is outside the years 1000 to 8999")


def _waveform(waveform: Waveform, longest: int) -> None:
    _name(waveform.channel, "channel", longest)
    if waveform.label:
        _name(waveform.label, "label", longest)
    if not 0 < waveform.rate < math.inf:
        raise UserError(f"the waveform's rate {waveform.rate} is not a positive number")
    if waveform.rpm is not None and not math.isfinite(waveform.rpm):
        raise UserError(f"the waveform's rpm {waveform.rpm} is not a number")
    _times(waveform.start, waveform.start + len(waveform.samples) / waveform.rate * SECOND)


def _label(label: Label, longest: int) -> None:
    _name(label.id, "label's id", longest)
    if label.label is not None:
        _name(label.label, "label", longest)
    _times(label.start, label.end, label.reported)
    if label.start is not None and label.end is not None and label.end < label.start:
        raise UserError("the label ends before it starts")


def _command(command: Command) -> None:
    _times(command.time)
    if command.action == "shelve" and not 0 < (command.duration or 0) <= _LONGEST_SHELVING:
        raise UserError("shelving needs a duration, such as 8h")
    for words in (command.by, command.note):
        if len(words) > LONGEST_NOTE or _NOT_TEXT.search(words):
            raise UserError(f"a command's `by` and `note` must be text of at most {LONGEST_NOTE} characters")
