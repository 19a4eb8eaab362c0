"""Migrations of CP-KerNN's fitted model, its time features and its examples."""

from typing import Any

from driftwarden.schemas.migrations import named

chunk_from_1 = named("source", "times", "values", "labels")


def trail_from_1(old: list[Any]) -> dict[str, Any]:
    *memory, averages = old
    return {"memory": memory, "averages": averages}


def temporal_model_from_1(old: dict[str, Any]) -> dict[str, Any]:
    metric = named("projection", "origin", "radius")(old["metric"])
    shape = named("anchors", "weights", "gamma0", "gamma1")(old["kernel"])
    bag = named("points", "factors", "starts", "k", "blur")(old["bag"])
    (centre, scale), *signatures = old["signatures"]
    return {
        "features": old["features"],
        "envelope": named("centres", "scales", "limits")(old["envelope"]),
        "signatures": named("centre", "scale", "patterns", "least", "faint")([centre, scale, *signatures]),
        "shapes": named("centres", "scales", "axes", "limits")(old["shapes"]),
        "metric": metric,
        "bag": bag | {"shape": shape, "radius": metric["radius"]},
        "calibration": named("scores", "tails", "starts", "nearness", "healthy")(old["calibration"]),
    }
