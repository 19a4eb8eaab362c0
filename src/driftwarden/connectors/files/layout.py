"""Finding what each column of a table is: time, asset, tag, value, quality or label."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.cells import Kind, column_kinds
from driftwarden.connectors.files.quality import shows_quality
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.table import VALUE_PREFIX, spread, text_of
from driftwarden.connectors.files.time_columns import TimeColumns, steps_of
from driftwarden.errors import UserError

_QUALITY_SUFFIX = re.compile(r"(?i)(.*?)(?:[\W_]*(?:quality|status|flag|qc)|[\W_]+q)\W*(?:_\d+)?")
_NUMBERING = re.compile(
    r"(?i)(row|record|rec|entry|seq|sequence|sample|scan|line)[\W_]*(id|no|nr|num|number|index)\W*$"
)


@dataclass
class Layout:
    """In a wide table, each column that is not in `taken` may be a tag."""

    time: list[str] = field(default_factory=list)
    milliseconds: str | None = None
    asset: str | None = None  # a column that names the asset
    dividers: list[str] = field(default_factory=list)  # columns that name it if they vary
    tag: list[str] = field(default_factory=list)  # of a long table: the last names it, others if they vary
    value: list[str] = field(default_factory=list)  # of a long table: the first with a value counts
    quality: dict[str, str | None] = field(default_factory=dict)  # the column it judges; None for the row
    label: str | None = None
    taken: dict[str, str] = field(default_factory=dict)  # why a column is no tag, or "" if it has a role

    @property
    def keys(self) -> list[str]:
        """The columns that tell one series from another."""
        return [*filter(None, [self.asset]), *self.dividers, *self.tag]


class LayoutFinder:
    """By the settings, then by the columns' names, then by what they hold in the first chunk."""

    def __init__(self, first: pl.DataFrame, settings: FileSettings) -> None:
        self.first, self.settings, self.layout = first, settings, Layout()
        self.sample = spread(first, 100)
        self.kinds = column_kinds(self.sample)

    def find(self) -> Layout:
        layout, settings = self.layout, self.settings
        time, asset, tag, value, quality, label = (
            self.given(f"{role}_column") for role in ("time", "asset", "tag", "value", "quality", "label")
        )
        if settings.time_column != "":
            self.find_time(time)
        if settings.label_column != "":
            layout.label = next(iter(label or self.take(self.named(names.LABEL)[:1])), None)
        influx = ["result", "table"] if "_time" in layout.time else []
        self.take(self.named(names.NEVER_TAGS + influx), "a label or bookkeeping")
        if settings.asset_column != "":
            layout.asset, *layout.dividers = asset or self.take(self.named(["asset"])[:1]) or [""]
        self.take([name for name in self.free("number") if self.counts_rows(name)], "counts the rows")
        if settings.tag_column != "":
            self.find_long_by_names(tag, value)
        if settings.quality_column != "":
            layout.quality = dict.fromkeys(quality) or self.quality()
        if not layout.asset and settings.asset_column != "":
            layout.dividers += self.take(list(filter(self.identifies, self.named(names.ASSET))))
        if layout.time:
            self.find_series_by_content()
        if layout.tag:
            self.take([name for name in self.free() if self.kinds[name]], "not the value")
        return layout

    def free(self, *kinds: Kind) -> list[str]:
        untaken = (name for name in self.kinds if name not in self.layout.taken)
        return [name for name in untaken if not kinds or self.kinds[name] in kinds]

    def named(self, known: list[str], *kinds: Kind) -> list[str]:
        return names.find((name for name in self.free(*kinds) if not name.startswith(VALUE_PREFIX)), known)

    def take(self, columns: list[str], reason: str = "") -> list[str]:
        for name in columns:
            self.layout.taken.setdefault(name, reason)
        return columns

    def given(self, setting: str) -> list[str]:
        """The columns that a setting names: one, or several with commas between them."""
        wanted = getattr(self.settings, setting)
        if not wanted:
            return []
        by_name = {name.casefold(): name for name in self.kinds} | {name: name for name in self.kinds}
        parts = [wanted] if wanted.casefold() in by_name else [part.strip() for part in wanted.split(",")]
        found = [by_name.get(part, by_name.get(part.casefold(), "")) for part in parts]
        if not all(found):
            listed = ", ".join(list(self.kinds)[:20])
            raise UserError(f"there is no column {wanted!r} (--{setting.replace('_', '-')}), only {listed}")
        return self.take(found)

    def find_time(self, given: list[str]) -> None:
        columns = TimeColumns(self.first, self.sample, {name: self.kinds[name] for name in self.free()})
        time = self.layout.time = given or self.take(columns.choose())
        if time:
            self.layout.milliseconds = columns.milliseconds(time)
            self.take(list(filter(None, [self.layout.milliseconds])))
            self.take(columns.others(), "another time")

    def counts_rows(self, name: str) -> bool:
        """A column with a name of its own stays a tag, even if it counts."""
        word = names.key(name)
        numbering = names.unnamed(name) or word in names.COUNTER or _NUMBERING.search(name)
        if not numbering or name.startswith(VALUE_PREFIX):
            return False
        steps = steps_of(self.first[name])
        if not len(steps) or np.any(steps % 1):
            return False
        by_one = max(np.mean(steps == 1), np.mean(steps == -1))
        is_index = word in names.COUNTER or (names.unnamed(name) and self.is_lone_unnamed(name))
        return bool(by_one > 0.9 or (is_index and np.mean(steps > 0) > 0.9))

    def is_lone_unnamed(self, name: str) -> bool:
        return not any(names.unnamed(other) and other != name for other in self.free("number"))

    def identifies(self, name: str) -> bool:
        """Whether a column can name things: text, or whole numbers in a column that is called an id."""
        if self.kinds[name] != "number":
            return self.kinds[name] == "text"
        cells, word = text_of(self.sample[name]), names.key(name)
        if word.endswith(("id", "number", "index", "name")) or word in ("machine", "tag", "channel"):
            return not cells.str.contains(r"^-?\d*[.,]\d*[1-9]\d*$").any()
        return cells.str.contains(r"^\d+[A-Za-z]$").all()  # 1A and 1B are not amperes and bytes

    def find_long_by_names(self, tag: list[str], value: list[str]) -> None:
        named = self.named(names.TAG, "text") + self.named(names.TAG, "number")
        tags = tag or list(filter(self.identifies, named))
        values = value or self.named(names.VALUE, "number", "text") or self.named(names.VALUE)
        known = {*tags, *values, *self.named(names.QUALITY)}
        others = [name for name in self.free("number") if name not in known]
        if tag and not values:
            values = others[:1]
        sure = tag or value or (values and "value" in names.key(values[0]))
        if not (tags and values and (sure or not others or names.key(tags[0]) in ("tag", "tagname"))):
            if tag or value:
                raise UserError(
                    "a table with one value in each row needs both --tag-column and --value-column"
                )
            return
        by_type = [] if value else self.named(names.TYPED_VALUE)
        self.layout.value = self.take(list(dict.fromkeys([values[0], *by_type])))
        # InfluxDB's fields belong to a measurement, and its other text columns tell machines apart.
        within = self.named(["measurement"]) if names.key(tags[0]) == "field" else []
        self.layout.tag = self.take(tag or [*within, tags[0]])
        if within and self.settings.asset_column is None:
            self.layout.dividers += self.take(self.free("text"))

    def quality(self) -> dict[str, str | None]:
        if self.layout.tag:
            named = [name for name in self.named(names.QUALITY) if self.kinds[name]]
            sure = [name for name in named + self.free("text") if shows_quality(self.sample[name])]
            # Numbers under `status` may as well be the machine's state.
            likely = [name for name in named if names.key(name) != "status" or self.kinds[name] == "text"]
            return dict.fromkeys(self.take((sure or likely)[:1]))
        free, found = self.free(), dict[str, str | None]()
        stems = {names.without_value_suffix(name): name for name in free}
        judged = {name: match[1] for name in free if (match := _QUALITY_SUFFIX.fullmatch(name))}
        bare = [name for name in free if judged.get(name) == "" or names.unnamed(name)]
        bare = [name for name in bare if shows_quality(self.sample[name])]
        for before, name in pairwise(["", *free]):
            stem = judged.get(name)
            if stem and stem in stems and ("quality" in name.lower() or shows_quality(self.sample[name])):
                found[name] = stems[stem]
            elif name in bare:
                found[name] = before if before and (len(bare) > 1 or names.unnamed(name)) else None
        self.take(list(found))
        return found

    def find_series_by_content(self) -> None:
        """Where rows share their times, a column that tells them apart names the tag or the asset."""
        layout = self.layout
        for name in self.free("text") + self.named(["unit", *names.TAG, *names.ASSET], "number"):
            cells = self.first[name]
            if cells.n_unique() * 2 > len(cells):
                continue
            keys = layout.time + layout.keys
            divides = cells.n_unique() > 1 and self.distinct([*keys, name]) >= 1.3 * self.distinct(keys)
            # Sensors need not share their times. A bare id, though, may number the scans.
            if names.key(name) in names.TAG and names.key(name) != "id" and self.identifies(name):
                divides = self.distinct([*layout.keys, name]) > self.distinct(layout.keys)
            numbers = [other for other in self.free("number") if other != name]
            lone = not layout.tag and len(numbers) == 1 and self.settings.tag_column != ""
            alternates = (cells != cells.shift()).sum() * 3 > len(cells)
            if lone and names.is_generic(numbers[0]) and (divides or alternates or names.unnamed(name)):
                layout.tag, layout.value = self.take([name]), self.take(numbers)
                layout.quality = dict.fromkeys(layout.quality)
            elif divides and self.settings.asset_column is None:
                layout.dividers += self.take([name])

    def distinct(self, columns: list[str]) -> int:
        return self.first[columns].n_unique() if columns else 1
