"""Which of the `[drift.tags]` tables holds for which tag."""

from collections.abc import Iterable, Sequence

from driftwarden.models.cdmp.baseline import Name
from driftwarden.models.cdmp.controls import TagControl
from driftwarden.stages.settings import DriftSettings, matches


def controls_for(symptoms: Iterable[Name], settings: DriftSettings) -> dict[Name, TagControl]:
    """The table with a tag's own name, or else the first whose pattern matches."""
    controls = {}
    for tag in symptoms:
        matching = (control for pattern, control in settings.tags.items() if matches(str(tag), pattern))
        if control := settings.tags.get(str(tag)) or next(matching, None):
            controls[tag] = control
    return controls


def idle_controls(tags: Sequence[str], conditions: Sequence[str], settings: DriftSettings) -> list[str]:
    """A note for each table that can have no effect."""
    notes = []
    for pattern in settings.tags:
        matched = [tag for tag in tags if matches(tag, pattern)]
        if set(matched) <= set(conditions):
            why = "a condition never alerts" if matched else "no tag has such a name"
            notes.append(f'The setting drift.tags."{pattern}" has no effect: {why}.')
    return notes
