"""Turns a gateway's parsed message into rows or updates, as its settings say."""

import math
import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Any
from zoneinfo import ZoneInfo

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.messages import Message, Part, Row, Updates
from driftwarden.schemas.gateways.names import Names
from driftwarden.schemas.gateways.presets import with_preset
from driftwarden.schemas.gateways.series import SeriesReader
from driftwarden.schemas.gateways.settings import GatewaySettings
from driftwarden.schemas.gateways.sources import Source, source
from driftwarden.schemas.gateways.values import label_text, micros, number, numbers, tags_and_values, text
from driftwarden.schemas.memo import Memo
from driftwarden.schemas.records import BAD

_ABSENT = object()
_GOOD_WORDS = re.compile(r"good|ok\b|true$|.*StatusGood", re.IGNORECASE)
_SCAN_ITEMS = 8  # fewer are as quick to read one by one
_NOT_NAMES = "the asset, tag or id is an object or a list"
_Share = tuple[str, tuple[str, ...], list[int] | None]
"""An asset, its tags in a row, and their places among the row's values (None is all)."""
_Shares = tuple[list[_Share], str]
"""With the first reason why a value has no name of its own, if there is one."""


class Mapping:
    def __init__(self, gateway: GatewaySettings) -> None:
        self._gateway = gateway = with_preset(gateway)
        if not gateway.time or not (gateway.value or gateway.values):
            raise UserError("give `time`, and `values` or `value`")

        def optional(spec: str | None) -> Source | None:
            return source(spec, gateway.topic) if spec else None

        self._names = Names(gateway)
        self._items, self._quality, self._label = map(
            optional, (gateway.items, gateway.quality, gateway.label)
        )
        self._time = source(gateway.time, gateway.topic)
        self._value = source(gateway.value or gateway.values or "", gateway.topic, _ABSENT)
        self._zone = ZoneInfo(gateway.zone) if gateway.zone else None
        self._good = None if gateway.good is None else {str(code).lower() for code in gateway.good}
        self._not_tags = self._fields_with_other_uses()
        used = self._paths(self._names.whole_places)
        self._series = SeriesReader(gateway, used) if gateway.series else None
        self._row_shares: Memo[tuple[Sequence[str], Any], _Shares] = Memo(
            lambda row: self._share_out(row[0], [row[1]] * len(row[0])), lambda row: len(row[0])
        )
        self._scan_shares: Memo[Sequence[Any], _Shares] = Memo(
            lambda keys: self._share_out([""] * len(keys), keys), len
        )
        columns = [*self._names.places, gateway.time, gateway.value or ".", *filter(None, [gateway.quality])]
        is_flat = (
            len(self._names.places) == 1 and not gateway.label and not re.search("[.@|]", "".join(columns))
        )
        self._columns = itemgetter(*columns) if is_flat and not self._series else None

    def __call__(self, parsed: Any, message: Message) -> list[Part]:
        parts: list[Part] = []
        for document in parsed if type(parsed) is list else (parsed,):
            if type(document) is not dict:
                parts.append(
                    document.args[0] if isinstance(document, UserError) else "the JSON is not an object"
                )
                continue
            items = self._items(document, document, message) if self._items else None
            if type(items) is not list:
                items = (items if type(items) is dict else document,)
            if self._gateway.value:
                if len(items) >= _SCAN_ITEMS and (rows := self._scan(items, message)):
                    parts += rows
                else:
                    self._updates(items, document, message, parts)
                continue
            for item in items:
                try:
                    parts += self._rows(item, document, message)
                except UserError as error:
                    parts.append(str(error))
        return parts

    def _rows(self, item: Any, document: Any, message: Message) -> list[Part]:
        found = self._value(item, document, message) if type(item) is dict else _ABSENT
        if found is _ABSENT:
            raise self._lacking("values")
        fields, values = tags_and_values(found)
        try:
            shares, problem = self._row_shares[fields, self._names.key(item, document, message)]
        except TypeError:
            raise UserError(_NOT_NAMES) from None
        parts: list[Part] = [problem] if problem else []
        if not shares:
            return parts
        time = self._micros(self._time(item, document, message), message)
        if self._quality and not self._is_good(self._quality(item, document, message)):
            values = [BAD] * len(fields)
        label = label_text(self._label(item, document, message)) if self._label else ""
        series = self._series(item, document, message) if self._series else None
        return parts + _shared_rows(shares, time, values, label, series)

    def _scan(self, items: Sequence[Any], message: Message) -> list[Part] | None:
        """A list of good values with one time is a row, and is quicker to read column by column."""
        if self._columns is None:
            return None
        try:
            keys, stamps, values, *qualities = zip(*map(self._columns, items), strict=True)
            if len(set(stamps)) > 1 or not all(map(self._is_good, set(*qualities))):
                return None
            shares, problem = self._scan_shares[keys]
            time = self._micros(stamps[0], message)
        except (LookupError, TypeError, UserError):
            return None
        return None if problem else _shared_rows(shares, time, numbers(values), "", None)

    def _share_out(self, fields: Sequence[str], keys: Sequence[Any]) -> _Shares:
        by_asset: dict[str, dict[str, int]] = {}
        problem = ""
        for place, (field, key) in enumerate(zip(fields, keys, strict=True)):
            try:
                names = None if field in self._not_tags else self._names.of(field, key)
            except UserError as error:
                names, problem = None, problem or str(error)
            if names and by_asset.setdefault(names[0], {}).setdefault(names[1], place) != place:
                problem = problem or f"the tag {names[1]!r:.100} is named twice"
        shares: list[_Share] = [
            (asset, tuple(own), None if len(own) == len(fields) else list(own.values()))
            for asset, own in by_asset.items()
        ]
        return shares, problem

    def _updates(self, items: Sequence[Any], document: Any, message: Message, parts: list[Part]) -> None:
        names_of, find_key = self._names.of, self._names.key
        find_time, find_value, find_quality, find_label = self._time, self._value, self._quality, self._label
        open_updates: dict[str, Updates] = {}
        last_stamp, time = _ABSENT, 0
        for item in items:
            try:
                if type(item) is not dict:
                    raise UserError("an item of the list is not an object")
                try:
                    names = names_of("", find_key(item, document, message))
                except TypeError:
                    raise UserError(_NOT_NAMES) from None
                if names is None:
                    continue
                stamp = find_time(item, document, message)
                if stamp != last_stamp:
                    time, last_stamp = self._micros(stamp, message), stamp
                value = find_value(item, document, message)
                quality = find_quality(item, document, message) if find_quality else None
                if quality is not None and not self._is_good(quality):
                    value = BAD
                elif type(value) is not float or value == -math.inf:
                    if value is _ABSENT:
                        raise self._lacking("value")
                    value = number(value)
                asset, tag = names
                series = self._series(item, document, message) if self._series else None
                if find_label and (label := label_text(find_label(item, document, message))):
                    parts.append(Row(asset, time, (tag,), (value,), label, series))
                    open_updates.pop(asset, None)
                elif (updates := open_updates.get(asset)) and updates.series == series:
                    updates.times.append(time)
                    updates.tags.append(tag)
                    updates.values.append(value)
                else:
                    updates = open_updates[asset] = Updates(asset, [time], [tag], [value], series)
                    parts.append(updates)
            except UserError as error:
                parts.append(str(error))

    def _micros(self, stamp: Any, message: Message) -> int:
        if stamp is None:
            raise self._lacking("time")
        return micros(stamp, self._gateway.time_unit or "auto", self._zone, message.timestamp)

    def _is_good(self, quality: Any) -> bool:
        if quality is None:
            return True
        if self._good is not None:
            return (
                text(quality, "quality") if isinstance(quality, bytes | float) else str(quality)
            ).lower() in self._good
        if type(quality) is bool:
            return quality
        words = text(quality, "quality")
        if words.lstrip("-").isdecimal():
            raise UserError(
                f"the quality {words:.20} is a code, and 0 is good in OPC UA but bad in OPC DA: "
                "list the good codes in the gateway's `good`"
            )
        return bool(_GOOD_WORDS.match(words))

    def _lacking(self, key: str) -> UserError:
        return UserError(
            f"the message has no {getattr(self._gateway, key)}, which the gateway's `{key}` names"
        )

    def _fields_with_other_uses(self) -> set[str]:
        """Where the time, the quality or a name stands among a row's values, it is no tag."""
        gateway = self._gateway
        prefix = "" if gateway.values == "." else f"{gateway.values}."
        paths = self._paths(self._names.places)
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}

    def _paths(self, places: Sequence[str]) -> list[str]:
        """Those of these names, and of the time, the quality and the label."""
        specs = [*places, self._gateway.time, self._gateway.quality, self._gateway.label]
        return [path.strip() for spec in specs if spec for path in spec.split("|")]


def _shared_rows(
    shares: list[_Share], time: int, values: Sequence[float], label: str, series: str | None
) -> list[Part]:
    return [
        Row(
            asset,
            time,
            tags,
            values if places is None else [values[place] for place in places],
            label,
            series,
        )
        for asset, tags, places in shares
    ]
