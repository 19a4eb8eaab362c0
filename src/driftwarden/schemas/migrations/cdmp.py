"""Migrations of the detector's structures."""

from typing import Any

import numpy as np

from driftwarden.schemas.migrations import named

_concepts = named(
    *("tags", "weights", "readings", "inputs", "watches", "gauge"),
    *("head", "regions", "members", "points", "squares"),
)
_history = named("course", "tracks", "rows", "times", "blocks", "point")
_SOURCE = [("column", "i8"), *((name, "f8") for name in ("low", "high", "rest", "quantum", "turn"))]
_COURSE = [
    *(("row", "i8"), ("time", "i8"), ("score", "f8"), ("cell", "i8"), ("outside", "i8"), ("pressure", "f8")),
    *(("last_outside", "i8"), ("weight", "i8"), ("repeats", "i8"), ("calm", "f8"), ("calm_needed", "f8")),
    *(("due", "i8"), ("news_from", "i8"), ("novelty", "f8"), ("novel_rows", "i8")),
]
_LEARNED = [("row", "i8"), ("time", "i8"), ("visited", "i8"), ("share", "f8")]
# Each view's signal and rows, the view of format 1 that its limits come from, and their factor.
_VIEWS = np.array(
    [
        *((0, 4, 0, 1.1), (0, 16, 1, 1.1), (0, 32, 1, 1.1), (1, 4, 0, 1.6), (1, 16, 1, 1.6), (1, 32, 1, 1.6)),
        *((2, 16, 4, 1.6), (2, 64, 5, 1.6)),
    ],
    [("signal", "i4"), ("rows", "i4"), ("old", "i4"), ("factor", "f4")],
)
_NOTE = "The baseline is from release 0.1.0, with no conditions or slow averages: learn it anew for those."


def detector_from_1(old: dict[str, Any]) -> dict[str, Any]:
    """Each mode becomes a region, and each accepted concept a shift of the nearest mode."""
    concepts, history = _concepts(old["accepted"]), _history(old["history"])
    order = np.lexsort((concepts["tags"]["slot"][0], concepts["tags"]["group"][0]))
    for name in ("tags", "readings", "watches"):
        concepts[name] = concepts[name][:, order]
    modes = len(concepts["tags"]) - len(old["undo"])
    tags, sources = _layout(concepts["tags"][:modes], concepts["watches"]["far"][:modes], order)
    every, rows, fuzzy = old["settings"]
    chart = named("centre", "axes", "points", "regions")(old["chart"])
    baseline = {
        "regions": _regions(concepts["tags"][:modes], concepts["weights"], tags),
        "limits": _limits(concepts["watches"]["limits"][:modes], concepts["weights"][0]),
        "rare": _single(
            edges=np.zeros((2, 0)), reaches=np.zeros((2, 0)), slopes=np.zeros((2, 0, len(order)))
        ),
        "layout": {
            "tags": tags,
            "sources": sources,
            "averages": np.zeros(0, [("tag", "i4"), ("rate", "f4")]),
            "conditions": 0,
        },
        "tags": old["tags"],
        "span_rows": len(chart["points"]),
        "gap": int(history["course"]["gap"][0]),
        "budget_rows": old["budget_rows"],
        "options": {
            "false_alarm_every": every,
            "false_alarm_rows": rows,
            "fuzzy": bool(fuzzy),
            "conditions": [],
        },
        "chart": chart,
        "notes": [*old["notes"], _NOTE],
    }
    return {"baseline": baseline, "stream": _stream(old, concepts, history, baseline, order)}


def _layout(modes: np.ndarray, far: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tags, sources = modes[0].copy(), np.zeros(len(order), _SOURCE)
    tags["centre"] = modes["centre"][np.isfinite(modes["centre"]).argmax(axis=0), range(len(order))]
    tags["scale"], tags["gain"] = np.fmax.reduce(modes["scale"]), modes["gain"].any(axis=0)
    tags["jump"] = np.fmax.reduce(modes["jump"] * modes["scale"]) / tags["scale"]
    sources["column"], reach = order, far / 1.3 * modes["scale"]
    sources["low"], sources["high"] = (
        np.fmin.reduce(modes["centre"] - reach),
        np.fmax.reduce(modes["centre"] + reach),
    )
    sources["rest"] = np.fmin.reduce(np.where(modes["gain"], np.nan, modes["centre"]))
    tags["hold"] = np.maximum(modes["hold"].max(axis=0), np.isfinite(sources["rest"]))
    return tags, sources


def _regions(modes: np.ndarray, weights: np.ndarray, tags: np.ndarray) -> dict[str, Any]:
    """A mode's weights were the precision of its levels now and one row back."""
    (count, n), groups, slots = modes.shape, weights.shape[1], weights.shape[2] // 2
    means = np.nan_to_num((modes["centre"] - tags["centre"]) / tags["scale"])
    ratios = np.where(np.isfinite(modes["centre"]), modes["scale"] / tags["scale"], 1)
    pairs = np.linalg.inv(weights[:count].astype(float))
    several = int(count > 1)  # then a first region spans the others, for the moves between them
    shares = np.r_[[0.02] * several, np.full(count, 1 / count)]
    precisions, scatter = np.zeros((len(shares), groups, slots, slots)), np.zeros((len(shares), n))
    heights = np.zeros(len(shares))
    for group in range(groups):
        own, covariances = slice(group * slots, (group + 1) * slots), []
        for k in range(count):
            place, slot, ratio = modes["group"][k, own], modes["slot"][k, own], ratios[k, own]
            alike = pairs[k][place[:, None], slot[:, None], slot] * (place[:, None] == place)
            covariances.append((alike + 1e-4 * np.eye(len(slot))) * np.outer(ratio, ratio))
        whole = np.mean(covariances, axis=0) + np.atleast_2d(np.cov(means[:, own].T, bias=True))
        stacked = np.array([whole] * several + covariances)
        precisions[:, group, : len(whole), : len(whole)] = np.linalg.inv(stacked)
        heights -= np.linalg.slogdet(stacked)[1] / 2
        scatter[:, own] = np.sqrt(np.diagonal(stacked, 0, 1, 2))
    return _single(
        shares=shares,
        means=np.r_[means.mean(axis=0, keepdims=True)[:several], means],
        precisions=precisions,
        heights=heights,
        given=np.zeros((len(shares), 0, 0)),
        slopes=np.zeros((len(shares), 0, n)),
        scatter=scatter,
        bounds=np.zeros((2, 0)),
    )


def _limits(limits: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """With several modes, the first one's memory must serve them all."""
    views = np.zeros(len(_VIEWS), [("signal", "i4"), ("rate", "f4"), ("joint", "f4")])
    views["signal"], views["rate"] = _VIEWS["signal"], 1 / _VIEWS["rows"]
    views["joint"] = np.inf
    factors = _VIEWS["factor"] * np.where((_VIEWS["signal"] > 1) & (len(limits) > 1), 3, 1)
    widest = limits.max(axis=0).T[_VIEWS["old"]]
    pairs, slots, n = np.linalg.inv(weights.astype(float)), weights.shape[1] // 2, widest.shape[1]
    now = np.linalg.inv(pairs[:, :slots, :slots])
    memory = np.diagonal(now @ pairs[:, :slots, slots:] @ now, 0, 1, 2) / np.diagonal(now, 0, 1, 2)
    memory = memory.ravel()[:n].clip(0, 0.99)
    return {
        "views": views,
        **_single(
            limits=widest * factors[:, None],
            reliance=np.zeros(n),
            memory=memory,
            whitening=(1 - memory**2) ** -0.5,
        ),
    }


def _stream(
    old: dict[str, Any],
    concepts: dict[str, Any],
    history: dict[str, Any],
    baseline: dict[str, Any],
    order: np.ndarray,
) -> dict[str, Any]:
    tags, limits, n = baseline["layout"]["tags"], baseline["limits"]["limits"], len(order)
    mode, modes = int(history["course"]["mode"][0]), len(concepts["tags"]) - len(old["undo"])
    readings = concepts["readings"][mode].copy()
    level = np.nan_to_num(readings["trusted"])
    readings["trusted"] = np.nan_to_num((readings["value"] - tags["centre"]) / tags["scale"]).clip(-1e4, 1e4)
    averages = concepts["watches"]["views"][mode].T[_VIEWS["old"]] * (_VIEWS["signal"] != 1)[:, None]
    averages = averages * np.where(_VIEWS["signal"] == 2, 1.6, _VIEWS["factor"])[:, None]
    shares = np.abs(averages) / limits

    episodes, course = old["episodes"], np.zeros(1, _COURSE)
    for name in set(course.dtype.names or ()) & set(history["course"].dtype.names):
        course[name] = history["course"][name]
    course["cell"], course["score"], course["news_from"] = 32, shares.max(), course["row"] + 40
    course["due"] = np.maximum(course["due"], course["row"] + 1)
    told = [old["tags"].index(tag["name"]) for tag in (episodes["latest"] or {"tags": ()})["tags"]]
    inputs = ((history["rows"] + history["tracks"]["origin"])[:, order] - tags["centre"]) / tags["scale"]
    times, cell_times = np.split(history["times"], [len(inputs)])
    raised, earliest, reviews, _ = episodes["counts"]
    entries, signatures = episodes["pool"]
    return {
        "history": {
            "course": course,
            "times": times,
            "cell_times": cell_times,
            "ways": np.zeros(n, np.int8),
            **_single(
                inputs=np.where(np.abs(inputs) < 1e9, inputs, np.nan),
                cells=history["blocks"][:, ::2, order],
                bars=np.where(np.isin(order, told), 3 * np.maximum(np.abs(level) / limits[1], 2), 1),
            ),
        },
        "intake": {"readings": readings, "inputs": readings["trusted"].copy()},
        "evidence": {
            "suspects": np.zeros(n, np.uint8),
            **_single(
                averages=averages, sizes=np.zeros((2, n)), centres=np.zeros(n), shares=np.zeros((3, n))
            ),
            **_single(last=np.zeros(n), scores=shares.max(axis=0)),
        },
        "grains": np.zeros(n),
        "episode": {
            "pool": _pool(entries, signatures[..., order]),
            "latest": episodes["latest"] and _event(episodes["latest"]),
            **{"raised": raised, "earliest": earliest, "reviews": reviews, "pause": 24, "noticed": None},
        },
        "seasons": {
            "learned": np.zeros(0, _LEARNED),
            "stride": 1,
            **_single(
                gathered=np.zeros((0, n)),
                excess=np.zeros((0, 0)),
                offsets=np.zeros((0, n)),
                noise=np.zeros((0, n)),
            ),
        },
        "accepted": [
            _shift(concept, concepts["tags"][:modes], tags["scale"]) | {"event": _event(event)}
            for concept, event in zip(concepts["tags"][modes:], old["undo"], strict=True)
        ],
        "present": mode - modes if mode >= modes else None,
        "accepting": old["accepting"],
    }


def _event(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"score": 1.0, "tags": [tag | {"limit": None, "is_rival": False} for tag in old["tags"]]}


def _shift(concept: np.ndarray, modes: np.ndarray, scale: np.ndarray) -> dict[str, Any]:
    offsets = np.nan_to_num((concept["centre"] - modes["centre"]) / scale)
    nearest = (offsets**2).sum(axis=1).argmin()
    noise = np.fmax(concept["scale"] / modes["scale"][nearest], 1)
    return _single(offsets=offsets[nearest], gains=np.ones(len(scale)), noise=noise)


def _single(**arrays: np.ndarray) -> dict[str, Any]:
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _pool(entries: np.ndarray, signatures: np.ndarray) -> dict[str, Any]:
    """A signature began with the levels, and its shifts were in limits of about three deviations."""
    kept = ["id", "seen_row", "seen_time"]
    new = np.zeros(len(entries), [(name, "i8") for name in (*kept, "abruptness")])
    new[kept], new["abruptness"] = entries[kept], np.where(entries["abrupt"], 1, -8)
    return {"entries": new, **_single(signatures=signatures[:, :, 1:] * [[3], [1]])}
