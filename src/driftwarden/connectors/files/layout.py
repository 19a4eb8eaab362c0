"""Finding what each column of a table is: time, asset, tag, value, quality or label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.clock import kind_of
from driftwarden.connectors.files.header import kind_of_cell
from driftwarden.connectors.files.numbers import BAD_WORDS, WORDS
from driftwarden.connectors.files.quality import shows_quality
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.table import VALUE_PREFIX, Chunk, Table, spread, text_of
from driftwarden.errors import UserError

_QUALITY_SUFFIX = re.compile(r"(?i)(.*?)(?:[\W_]*(?:quality|status|flag|qc)|[\W_]+q)\W*(?:_\d+)?")
_VALUE_SUFFIX = re.compile(r"(?i)[\W_]*(?:valuey?|wert|y value)\W*(?:_\d+)?$")


@dataclass
class Layout:
    """In a wide table, each column that is not in `taken` may be a tag."""

    time: tuple[str, ...] = ()
    milliseconds: str | None = None
    asset: str | None = None  # a column that names the asset
    dividers: list[str] = field(default_factory=list)  # columns that name it if they vary
    tag: list[str] = field(default_factory=list)  # of a long table: the last names it, others if they vary
    value: list[str] = field(default_factory=list)  # of a long table: the first with a value counts
    quality: dict[str, str | None] = field(default_factory=dict)  # the column it judges; None for the row
    label: str | None = None
    taken: dict[str, str] = field(default_factory=dict)  # why a column is no tag, or "" if it has a role


def unnamed(column: str) -> bool:
    return bool(re.fullmatch(r"column_\d+|Unnamed: \d+|__index_level_\d+__", column))


class _Finder:
    def __init__(self, first: pl.DataFrame, settings: FileSettings) -> None:
        self.first, self.settings, self.layout = first, settings, Layout()
        self.sample = spread(first, 100)
        self.kinds = {column.name: _content(column) for column in self.sample}

    def free(self, *kinds: str) -> list[str]:
        return [
            name
            for name, kind in self.kinds.items()
            if name not in self.layout.taken and (not kinds or kind in kinds)
        ]

    def named(self, known: list[str], *kinds: str) -> list[str]:
        return names.find((name for name in self.free(*kinds) if not name.startswith(VALUE_PREFIX)), known)

    def take(self, columns: list[str], reason: str = "") -> list[str]:
        self.layout.taken |= dict.fromkeys(columns, reason)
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

    def find(self) -> Layout:
        layout = self.layout
        time, asset, tag, value, quality, label = (
            self.given(f"{role}_column") for role in ("time", "asset", "tag", "value", "quality", "label")
        )
        layout.time = tuple(time or self.take(self.time()))
        self.other_times()
        if self.settings.label_column != "":
            layout.label = next(iter(label or self.take(self.named(names.LABEL)[:1])), None)
        self.take(self.named(["label", "anomaly", "isanomaly", *names.BOOKKEEPING]), "a label or bookkeeping")
        if self.settings.asset_column != "":
            layout.asset = next(iter(asset or self.take(self.named(["asset"])[:1])), None)
            layout.dividers = asset[1:]
        self.take([name for name in self.free("number") if self.counts_rows(name)], "counts the rows")
        if self.settings.tag_column != "":
            self.long_by_names(tag, value)
        if self.settings.quality_column != "":
            layout.quality = dict.fromkeys(quality) or self.quality()
        if not layout.asset and self.settings.asset_column != "":
            identifiers = [name for name in self.named(names.ASSET) if self.identifies(name)]
            layout.dividers += self.take(identifiers)
        if layout.time:
            self.series_by_content()
        if layout.tag:
            self.take(self.free(), "not the value")
        return layout

    def time(self) -> list[str]:
        kinds = {name: kind_of(self.sample[name]) for name in self.free() if self.may_be_time(name)}
        by_name = names.find(kinds, names.TIME)
        ranked = sorted(kinds, key=lambda name: by_name.index(name) if name in by_name else len(by_name))
        ranked.sort(key=lambda name: self.sample[name].n_unique() == 1 or self.sample[name].null_count() > 50)
        dated = [name for name in ranked if kinds[name] == "date"]
        clocks = [name for name in ranked if kinds[name] == "clock"]
        timed = [name for name in dated if self.has_clock(name)]
        counted = [name for name in ranked if kinds[name] not in ("date", "clock", "elapsed", None)]
        if timed and (
            not counted or ranked.index(timed[0]) < ranked.index(counted[0]) or timed[0] in by_name
        ):
            return timed[:1]
        if dated and (partner := clocks or ([] if counted else self.named(["hour", "hr"]))):
            return [dated[0], partner[0]]
        parts = self.named(names.DATE_PARTS)
        whole = len(parts) >= 3 and list(map(names.key, parts)) == names.DATE_PARTS[: len(parts)]
        if found := counted[:1] or (parts if whole else dated[:1] or clocks[:1]):
            return found
        for name in ranked:
            plainly = names.key(name) in ("time", "timestamp", "datetime")
            if plainly or (kinds[name] is None and names.key(name) == "date" and self.kinds[name]):
                return [name]
            if kinds[name] == "elapsed" and self.is_elapsed(name):
                return [name]
        return []

    def may_be_time(self, name: str) -> bool:
        if name.startswith(VALUE_PREFIX):
            return False
        if self.kinds[name] in ("time", "text") or names.suggests_time(name):
            return names.key(name) != "t" or self.kinds[name] != "number" or self.rises(name)
        first = name == self.first.columns[0] and unnamed(name) and self.kinds[name] == "number"
        return first and self.rises(name) and kind_of(self.sample[name]) not in ("excel", "elapsed")

    def has_clock(self, name: str) -> bool:
        cells = text_of(self.sample[name]).str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "")
        return cells.str.contains(r":|\d[T _-]\d\d[.-]?\d\d[.-]?\d\d|^\d{12}|\d \d\d?\.\d\d$").any()

    def steps(self, name: str) -> np.ndarray:
        cells = text_of(self.first[name].head(2000)).str.replace(",", ".")
        return cells.cast(pl.Float64, strict=False).drop_nulls().diff().drop_nulls().to_numpy()

    def rises(self, name: str) -> bool:
        steps = self.steps(name)
        return np.count_nonzero(steps > 0) > 20 * np.count_nonzero(steps < 0)

    def is_elapsed(self, name: str) -> bool:
        word = names.key(name)
        return (
            (word in names.TIME or word.startswith(("time", "elapsed")))
            and word != "date"
            and self.rises(name)
        )

    def other_times(self) -> None:
        if not self.layout.time:
            return
        if text_of(self.sample[self.layout.time[-1]]).str.contains(r":\d\d( ?[AP]M)?$").any():
            self.layout.milliseconds = next(iter(self.take(self.named(names.MILLISECONDS)[:1])), None)
        for name in filter(self.may_be_time, self.free()):
            kind = kind_of(self.sample[name])
            if kind and (
                kind not in ("elapsed", "excel") or self.is_elapsed(name) or names.key(name) == "date"
            ):
                self.take([name], "another time")
        self.take(self.named([*names.DATE_PARTS, "weekday", "dayofweek", "doy"]), "part of the time")

    def counts_rows(self, name: str) -> bool:
        named = unnamed(name) or names.key(name) in [*names.COUNTER, ""]
        if name.startswith(VALUE_PREFIX) or not (named or self.first.height >= 100):
            return False
        if not named:
            top = self.first[name].head(3).cast(pl.Float64, strict=False).to_list()
            if None in top or top[2] - top[0] != 2:
                return False
        steps = self.steps(name)
        if not len(steps) or np.any(steps % 1):
            return False
        by_one = max(np.mean(steps == 1), np.mean(steps == -1))
        return by_one > 0.9 or (named and not unnamed(name) and np.mean(steps > 0) > 0.9)

    def long_by_names(self, tag: list[str], value: list[str]) -> None:
        tags = tag or self.named(names.TAG, "text") or self.named(names.TAG, "number")
        tags = [name for name in tags if tag or self.identifies(name)]
        values = value or [name for name in self.named(names.VALUE) if name not in tags]
        others = [
            name for name in self.free("number") if name not in {*tags, *values, *self.named(names.QUALITY)}
        ]
        if tag and not values:
            values = others[:1]
        sure = bool(tag or value) or (bool(values) and "value" in names.key(values[0]))
        if tags and values and (sure or not others or names.key(tags[0]) in ("tag", "tagname")):
            typed = [
                name for name in values[1:] if re.fullmatch(r"(int|float|real|double)value", names.key(name))
            ]
            self.layout.value = self.take(values[:1] + typed)
            within = self.named(["measurement"]) if names.key(tags[0]) == "field" else []
            self.layout.tag = self.take(tag or [*within, tags[0]])
            if within:  # InfluxDB's other text columns are its tags, which tell machines apart
                self.take(self.named(["result", "table"]), "bookkeeping")
                self.layout.dividers = self.take(self.free("text"))
        elif tag or value:
            raise UserError("a table with one value in each row needs both --tag-column and --value-column")

    def quality(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        if self.layout.tag:
            candidates = [name for name in self.named(names.QUALITY) if self.kinds[name]]
            sure = [name for name in candidates if shows_quality(self.sample[name])]
            likely = [
                name for name in candidates if names.key(name) != "status" or self.kinds[name] != "number"
            ]
            return dict.fromkeys(self.take((sure or likely)[:1]))
        free = self.free()
        stems = {_VALUE_SUFFIX.sub("", name): name for name in free}
        matches = {name: match for name in free if (match := _QUALITY_SUFFIX.fullmatch(name))}
        for before, name in pairwise(["", *free]):
            stem = matches[name][1] if name in matches else None
            if stem and stem in stems and ("quality" in name.lower() or shows_quality(self.sample[name])):
                found[name] = stems[stem]
            elif (stem == "" or unnamed(name) or self.kinds[name] == "text") and shows_quality(
                self.sample[name]
            ):
                several = sum(match[1] == "" for match in matches.values()) > 1 or unnamed(name)
                if stem == "" or unnamed(name):
                    found[name] = before if several and before else None
        self.take(list(found))
        return found

    def identifies(self, name: str) -> bool:
        """Whether a column can name things: text, or whole numbers in a column that is called an id."""
        if self.kinds[name] != "number":
            return self.kinds[name] == "text"
        whole = not text_of(self.sample[name]).str.contains(r"[.,]\d*[1-9]").any()
        word = names.key(name)
        return whole and (word.endswith(("id", "number", "index")) or word in ("machine", "tag", "channel"))

    def series_by_content(self) -> None:
        """Where rows share their times, a column that tells them apart names the tag or the asset."""
        layout = self.layout
        candidates = self.free("text") + self.named(["id", "unit", *names.TAG, *names.ASSET], "number")
        for name in candidates:
            if self.first[name].n_unique() * 2 > self.first.height or self.settings.asset_column == "":
                continue
            keys = [*layout.time, *filter(None, [layout.asset]), *layout.dividers, *layout.tag]
            rows = self.first.head(20_000) if self.first[name].head(20_000).n_unique() > 1 else self.first
            divides = rows.n_unique([*keys, name]) >= 1.3 * rows.n_unique(keys)
            numbers = [other for other in self.free("number") if other != name]
            lone = not layout.tag and len(numbers) == 1 and self.settings.tag_column != ""
            generic = lone and (
                unnamed(numbers[0]) or re.search("value|wert|valeur|valor", numbers[0].lower())
            )
            if generic and (divides or unnamed(name)):
                layout.tag, layout.value = self.take([name]), self.take(numbers)
                layout.quality = dict.fromkeys(layout.quality)
            elif divides:
                layout.dividers += self.take([name])


def _content(sample: pl.Series) -> str:
    """What most cells are: "number", "time" or "text", or "" if all are empty."""
    if sample.null_count() == len(sample):
        return ""
    if sample.dtype != pl.String:
        return "time" if sample.dtype.is_temporal() else "number"
    if sample.cast(pl.Float64, strict=False).count() * 2 > sample.count():
        return "number"
    cells = text_of(sample).drop_nulls()
    kinds = [
        "number"
        if cell.lower() in WORDS or re.fullmatch(r"[-\d.,]+ \S+|[-\d.,]+%", cell)
        else kind_of_cell(cell)
        for cell in cells.gather_every(max(1, len(cells) // 15))
    ]
    if kinds and cells.str.contains(BAD_WORDS).sum() * 2 > len(cells) and "number" in kinds:
        return "number"
    return max(sorted(set(kinds)), key=kinds.count, default="")


def find_layout(first: pl.DataFrame, settings: FileSettings) -> Layout:
    return _Finder(first, settings).find()


def stack_pairs(table: Table, first: pl.DataFrame) -> Table | None:
    """A table in which each tag has a time column of its own, as a long table."""
    sample = first.head(20)
    columns = [name for name in sample.columns if sample[name].count() or not unnamed(name)]
    starts = [at for at, name in enumerate(columns) if _content(sample[name]) == "time"]
    size = starts[1] - starts[0] if len(starts) > 1 else 0
    if size not in (2, 3) or starts[0] or len(columns) % size or any(at % size for at in starts):
        return None
    groups = [columns[at : at + size] for at in range(0, len(columns), size)]
    if size == 3 and not shows_quality(sample[columns[2]]):
        return None
    tags = []
    for time, value, *_ in groups:
        stem = "" if unnamed(value) else _VALUE_SUFFIX.sub("", value)
        tags.append(stem or (value if unnamed(time) or names.suggests_time(time) else time))

    def chunks() -> Iterator[Chunk]:
        for chunk in table.chunks():
            parts, lines = [], []
            for tag, group in zip(tags, groups, strict=True):
                part = chunk.frame.select(pl.col(group).cast(pl.String))
                part.columns = ["time", "value", "quality"][:size]
                present = text_of(part["time"]).is_not_null()
                parts.append(part.filter(present).with_columns(tag=pl.lit(tag)))
                lines.append(chunk.lines[present.to_numpy()])
            yield chunk._replace(frame=pl.concat(parts), lines=np.concatenate(lines))

    return replace(table, chunks=chunks, notes=[*table.notes, "each tag has its own time column"])
