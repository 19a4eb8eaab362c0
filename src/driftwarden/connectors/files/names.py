"""The names that exports give to columns, and the cleaning of names, tags and labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from driftwarden.schemas.records import NORMAL

# In order of preference, and spelled as `key` gives them.
TIME = """time timestamp datetime ts date t timestring eventtime sourcetimestamp tstamp utc epoch elapsed
    seconds secs sec minutes hours zeit zeitstempel datum uhrzeit fecha hora heure horodatage tijd tid""".split()
TAG = """tag tagname varname field series metric metricname variable variablename signal signalname parameter
    point pointname datapoint tagpath sensorname sensor channel item itemid nodeid tagid tagindex pointid
    sensorid entityid attribute measurename measurement key topic path name id""".split()
VALUE = """value varvalue val v reading floatvalue realvalue doublevalue numericvalue intvalue measurevalue
    tagvalue state wert valeur valor avg average mean""".split()
QUALITY = """quality opcquality q qualitycode dataintegrity validity valid isgood good statuscode qualitaet
    qualität status""".split()
ASSET = """asset assetid assetname machine machineid machinename equipment equipmentid equipmentname device
    deviceid devicename turbine turbineid well wellname wellid pump pumpid motor engine unitid unitnumber
    station stationid host site siteid plant plantid location loggerid anlage maschine""".split()
LABEL = """label faultlabel faultclass faulttype faultnumber failuretype class fault anomaly isanomaly
    failure""".split()
COUNTER = """index idx row rowid rownumber rowno record recordid recordnumber recno id no nr number n seq
    sequence sample samplenumber sampleno scan line unnamed0 table""".split()
BOOKKEEPING = "changepoint timems".split()
MILLISECONDS = "millitm ms msec msecs millis millisecond milliseconds".split()
DATE_PARTS = "year month day hour minute second".split()

_HEALTHY = {NORMAL, "healthy", "ok", "no fault", "no failure", "normal operation", "0", "false", "no"}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff\u200b\u202a-\u202e\u2066-\u2069]")


def key(name: str) -> str:
    """`Tag_Name` and `tag name [-]` are both `tagname`."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def find(columns: Iterable[str], known: Iterable[str]) -> list[str]:
    """The columns that have one of the known names, the preferred first."""
    rank = {name: index for index, name in enumerate(known)}
    return sorted((column for column in columns if key(column) in rank), key=lambda column: rank[key(column)])


def suggests_time(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return key(name) in TIME or bool({"time", "timestamp", "datetime", "date"} & set(words))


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
        label = clean(unicodedata.normalize("NFKC", cell)).rstrip(".")
        folded = label.casefold()
        if folded in _HEALTHY:
            return NORMAL
        if folded in ("nan", "null", "n/a", "na", "-", "?"):
            return ""
        if folded in ("true", "yes") or (folded == "1" and self._flag):
            return self._flag or "fault"
        return self._spellings.setdefault(folded, label)
