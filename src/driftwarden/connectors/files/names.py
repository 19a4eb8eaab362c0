"""The names that exports give to columns, and the cleaning of names, tags and labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from driftwarden.schemas.gateways.values import HEALTHY_WORDS
from driftwarden.schemas.records import NORMAL


def words(text: str) -> list[str]:
    return text.split()


# In order of preference, and spelled as `key` gives them.
TIME = words("""time timestamp datetime ts date t timestring eventtime sourcetimestamp tstamp utc epoch
    elapsed seconds secs sec minutes hours zeit zeitstempel datum uhrzeit fecha hora heure horodatage tijd""")
TAG = words("""tag tagname varname field series metric metricname variable variablename signal signalname
    parameter point pointname datapoint tagpath sensorname sensor channel item itemid nodeid tagid tagindex
    pointid valueid sensorid entityid attribute measurename measurement key topic path name id""")
TYPED_VALUE = words("floatvalue realvalue doublevalue intvalue boolvalue measurevaluedouble")
VALUE = words("value varvalue val v reading numericvalue measurevalue tagvalue") + TYPED_VALUE
VALUE += words("state wert valeur valor avg average mean")
QUALITY = words("""quality opcquality q qualitycode dataquality dataintegrity validity valid isgood good
    statuscode qualität status""")
ASSET = words("""asset assetid assetname machine machineid machinename equipment equipmentid equipmentname
    device deviceid devicename turbine turbineid turbinename well wellname wellid pumpid motorid engineid
    unitid unitnumber station stationid host site siteid plant plantid loggerid anlage maschine""")
LABEL = words("""label faultlabel faultclass faulttype faultnumber failuretype class fault anomaly isanomaly
    failure""")
NEVER_TAGS = words("label anomaly isanomaly changepoint")
COUNTER = [
    "",
    *words("index idx row rowid record recordid recno id no nr number seq sequence sample scan line"),
]

_VALUE_SUFFIX = re.compile(r"(?i)[\W_]*(?:valuey?|wert|y value)\W*(?:_\d+)?$")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff\u200b\u202a-\u202e\u2066-\u2069]")


@lru_cache(maxsize=1 << 14)
def key(name: str) -> str:
    """`Tag_Name` and `tag name [-]` are both `tagname`."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def find(columns: Iterable[str], known: Iterable[str]) -> list[str]:
    """The columns that have one of the known names, the preferred first."""
    rank = {name: index for index, name in enumerate(known)}
    return sorted((column for column in columns if key(column) in rank), key=lambda column: rank[key(column)])


def unnamed(column: str) -> bool:
    return bool(re.fullmatch(r"column_\d+|Unnamed: \d+|__index_level_\d+__", column))


def is_generic(column: str) -> bool:
    """Whether a column's name says only that it holds values."""
    return unnamed(column) or bool(re.fullmatch(r"\w{0,8}(value|wert|valeur|valor)|reading", key(column)))


def without_value_suffix(column: str) -> str:
    return _VALUE_SUFFIX.sub("", column)


def suggests_time(name: str) -> bool:
    parts = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return key(name) in TIME or bool({"time", "timestamp", "datetime", "date", "elapsed"} & set(parts))


def asset_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its extension, after as many folders as tell it from the others."""
    full = [path.absolute() for path in paths]
    parts = [
        (*path.parent.parts[1:], Path(re.sub(r"(?i)\.gz$", "", path.name)).stem, path.name) for path in full
    ]
    depths = range(1, max(map(len, parts), default=0))
    counts = [Counter(own[-1 - depth : -1] for own in set(parts)) for depth in depths]
    chosen = []
    for own in parts:
        tails = (own[-1 - depth : -1] for depth in depths)
        tail = next((tail for tail, count in zip(tails, counts, strict=True) if count[tail] == 1), None)
        chosen.append(clean("/".join(tail or (*own[-3:-2], own[-1]))))
    return chosen


@lru_cache(maxsize=1 << 14)
def clean(text: str) -> str:
    """One spelling for text that looks the same, without padding or control characters."""
    text = _CONTROL.sub(" ", _COLOUR_CODE.sub("", unicodedata.normalize("NFC", text)))
    text = re.sub(r'^"(.*)"$', r"\1", " ".join(text.split()))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


class Classes:
    """Turns label cells into classes. Spellings that differ only in case take the first one met."""

    def __init__(self, column: str = "label") -> None:
        self._flag = {"anomaly": "anomaly", "isanomaly": "anomaly", "failure": "failure"}.get(key(column))
        self._spellings: dict[str, str] = {}

    def __call__(self, cell: str) -> str:
        label = clean(cell).rstrip(".")
        folded = unicodedata.normalize("NFKC", label).casefold()
        if folded in HEALTHY_WORDS:
            return NORMAL
        if folded in ("nan", "null", "n/a", "na", "-", "?"):
            return ""
        if folded in ("true", "yes") or (folded == "1" and self._flag):
            return self._flag or "fault"
        return self._spellings.setdefault(folded, label)
