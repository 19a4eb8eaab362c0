"""Finding the column names and the first row of data below titles, export details and units."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from driftwarden.connectors.files import names
from driftwarden.connectors.files.cells import WORDS, kind_of_cell, usual_kind
from driftwarden.errors import UserError

HEAD_ROWS = 400
Rows = list[list[str]]
_ROLES = {*names.TIME, *names.TAG, *names.VALUE, *names.QUALITY, *names.ASSET, *names.LABEL}
_UNIT = re.compile(r"[\[(].*[\])]|[-%]|°.*|deg.*|[kmM]?(bar|Pa|[AVW]|Hz|[gms])|psi|rpm|\w{1,3}/\w{1,3}", re.I)


class Header(NamedTuple):
    names: list[str]  # one for each cell of a row, all different
    line: int | None  # the index of the row that they came from
    start: int  # the index of the first row of data
    filled: int  # cells up to the last named column; any after it are a separator's leftovers
    ragged: bool = False  # rows may leave out their last cells


FindHeader = Callable[[Rows], Header]


def find_header(rows: Rows) -> Header:
    """The lower rows show which columns hold times and numbers. The data begins where that begins."""
    used = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not used:
        raise UserError("the file is empty")
    body = used[len(used) // 2 :]
    body = body[:: max(1, len(body) // (20 if len(rows[body[0]]) < 100 else 5))]
    widths = Counter(len(rows[index]) for index in body)
    width = max(widths, key=lambda width: (widths[width], width))
    usual = [usual_kind([rows[index][at] for index in body if at < len(rows[index])]) for at in range(width)]
    anchors = [at for at, kind in enumerate(usual) if kind == "time"]
    numeric = [at for at, kind in enumerate(usual) if kind == "number"]

    def cell(index: int, at: int) -> str:
        return rows[index][at].strip() if at < len(rows[index]) else ""

    def is_data(index: int) -> bool:
        if anchors:
            return (
                any(kind_of_cell(cell(index, at)) == "time" for at in anchors)
                and len(rows[index]) * 2 > width
            )
        kinds = [kind_of_cell(cell(index, at)) for at in numeric if not _is_status(cell(index, at))]
        return "number" in kinds and "text" not in kinds and len(rows[index]) * 2 > width

    start = next((used[at] for at in range(len(used)) if all(map(is_data, used[at : at + 3]))), None)
    start = next(filter(is_data, used), None) if start is None else start
    if start is None:  # no times or plain numbers: what the cells hold is for others to say
        start = used[1] if len(used) > 1 else len(rows)
    # A damaged line near the top does not make the rows before it a title.
    for index in reversed([index for index in used if index < start]):
        values = sum(kind_of_cell(cell(index, at)) in ("number", "time") for at in anchors + numeric)
        if not is_data(index) and (index == used[0] or values * 2 < len(anchors + numeric) or not values):
            break
        start = index
    if not anchors and rows[start : start + 1] == [[str(at) for at in range(width)]] and width > 1:
        start += 1  # a data frame's default names

    holding = [at for at in range(width) if any(cell(index, at) for index in body)] or [0]
    line = _best_row(rows[:start], holding, anchors)
    if line is not None and anchors:  # so that a damaged first row is reported, and not taken for units
        timed = (
            index
            for index in range(line + 1, start)
            if re.match(r"\d{4}|\d\d?[-/.:]\d", cell(index, anchors[0]))
        )
        start = next(timed, start)
    cells = [] if line is None else _with_groups(rows, line)
    if len(cells) == width - 1 and usual[-1] and (usual[0] in ("number", "time")):
        cells.insert(0, "")  # R leaves out the name of its row numbers
    lengths = Counter(len(rows[index]) for index in used if index >= start)
    filled = max([at + 1 for at, name in enumerate(cells) if name] + [at + 1 for at in holding])
    short = sum(count for length, count in lengths.items() if length < filled)
    ragged = width < filled or short >= max(3, lengths.total() / 10)
    return Header(distinct_names(cells, max(width, filled)), line, start, filled, ragged)


def _is_status(cell: str) -> bool:
    return cell.lower() in WORDS or bool(re.match(r"(?i)bad\b|#[A-Z/0]+[!?]?$|i/o", cell))


def _best_row(above: Rows, holding: list[int], anchors: list[int]) -> int | None:
    """The row that tells the most columns apart; then one with known names, near the data, and not units."""
    scores, block = {}, 0
    for index, row in enumerate(above):
        cells = [row[at].strip() if at < len(row) else "" for at in holding]
        block += not any(cells)
        filled = list(filter(None, cells))
        unnamed_time = any(at >= len(row) or not row[at].strip() for at in anchors[:1]) and bool(row[1:])
        if filled and (len(filled) + unnamed_time + (len(anchors) > 1)) * 2 > len(holding):
            known = len({names.key(cell) for cell in filled} & _ROLES)
            units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
            words = len({cell for cell in filled if kind_of_cell(cell) != "time"}) + unnamed_time
            repeats = len(filled) - len(set(filled))
            apt = known > 0 or any(map(names.suggests_time, filled))
            scores[index] = (words + repeats * apt / 2, apt, block, -units, known, -index)
    return max(scores, key=lambda index: scores[index], default=None)


def _with_groups(rows: Rows, line: int) -> list[str]:
    """The names, each after the name of its group in the row above if that is what tells them apart."""
    cells = [names.clean(cell) for cell in rows[line]]
    if cells[0].startswith("#") and cells[0] != "#":
        cells[0] = cells[0].lstrip("# ")
    counts = Counter(filter(None, cells))
    groups = [names.clean(cell) for cell in rows[line - 1]] if line else []
    if len(set(filter(None, groups))) < 2:
        return cells
    group, grouped = "", []
    for at, name in enumerate(cells):
        group = (groups[at] if at < len(groups) else "") or group
        grouped.append(f"{group} {name}".strip() if counts[name] > 1 else name)
    return grouped


def distinct_names(cells: list[str], width: int) -> list[str]:
    taken: dict[str, None] = {}
    for at in range(width):
        name = (cells[at] if at < len(cells) else "") or f"column_{at + 1}"
        while name in taken:
            name += f"_{at + 1}"
        taken[name] = None
    return list(taken)


def fitted(cells: list[str], header: Header) -> list[str] | None:
    """The cells of a row, one for each name, or None if some are lost or extra."""
    width = len(header.names)
    if len(cells) > width:
        return None if any(map(str.strip, cells[width:])) else cells[:width]
    whole = len(cells) in (width, header.filled) and (len(cells) == width or cells[-1].strip())
    return cells + [""] * (width - len(cells)) if whole or header.ragged else None
