"""The settings that `inspect --draft` proposes."""

import glob
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from driftwarden.cli.lines import printable
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.times import SECOND, Duration

if TYPE_CHECKING:
    from driftwarden.connectors.files.audit import TagAudit
    from driftwarden.connectors.files.conditions import Survey

_MOST_PROPOSED = 8


def draft_lines(tags: list["TagAudit"], survey: "Survey", settings: Settings) -> Iterator[str]:
    yield "# Drafted by `driftwarden inspect`. Check each line against what you know of the plant."
    yield "\n[files]"
    for key, value in msgspec.structs.asdict(settings.files).items():
        if value != getattr(FileSettings(), key):
            yield f"{key} = {_toml(value)}"
    if not settings.files.zone:
        yield '# zone = "Europe/Berlin"  # if the times are local and do not say so'
    yield "\n[rows]"
    if markers := sorted({*settings.rows.no_data, *(value for tag in tags for value in tag.no_data)}):
        yield f"no_data = {_toml(markers)}  # these values stand apart from all others"
    reasons = defaultdict(set)
    for tag in tags:
        reasons[tag.tag].add(next((kind for kind in ("dead", "counter") if kind in tag.findings), None))
    yield "ignore = ["
    yield from (f"    {_toml(pattern)}," for pattern in settings.rows.ignore)
    for name, kinds in reasons.items():
        if None not in kinds and glob.escape(name) not in settings.rows.ignore:
            yield f"    {_toml(glob.escape(name))},  # {' or '.join(sorted(map(str, kinds)))}"
    yield "]"
    yield '# off = { tag = "speed", below = 10 }  # pauses detection while the machine is stopped'
    yield "\n[drift]"
    yield '# baseline = "30d"  # how much of the beginning is known to be healthy'
    yield from _conditions(tags, survey, settings)


def _conditions(tags: list["TagAudit"], survey: "Survey", settings: Settings) -> Iterator[str]:
    given = settings.drift.conditions
    fit = {tag.tag for tag in tags if tag.findings.keys().isdisjoint(("dead", "counter", "constant"))}
    unfit = {tag.tag for tag in tags if tag.tag not in fit or not settings.rows.wants(tag.tag)}
    yield "conditions = [  # such as load and weather: they explain the other tags, and never alert"
    yield from (f"    {_toml(name)}," for name in given)
    for tag, meaning, follower, correlation in [] if given else survey.candidates(unfit)[:_MOST_PROPOSED]:
        if follower:
            evidence = f"{printable(follower)} moves with it (correlation {correlation:.2f})"
            yield f"    {_toml(tag)},  # named like {meaning}, and {evidence}"
        else:
            yield f"    # {_toml(tag)},  # named like {meaning}, but no tag was seen to move with it"
    yield "]"


def _toml(value: object) -> str:
    if isinstance(value, Duration):
        value = f"{value // SECOND}s" if value % SECOND == 0 else f"{value / 1000:f}ms"
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
