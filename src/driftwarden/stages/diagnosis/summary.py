"""What `train` says about a new model."""

from collections.abc import Sequence

import numpy as np

from driftwarden.models.kernn.calibration import UNPROVEN, HeldOut, held_out_p_values
from driftwarden.models.kernn.training import Run
from driftwarden.models.kernn.verdicts import level_of
from driftwarden.schemas.records import NORMAL
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.settings import DiagnosisSettings

_OFTEN = 0.2


def summarise(
    classifier: Classifier, held_out: HeldOut, runs: Sequence[Run], settings: DiagnosisSettings
) -> str:
    names = [name if name.isprintable() else ascii(name) for name in classifier.classes]
    counts = np.array([np.bincount(run.labels[run.labels >= 0], minlength=len(names)) for run in runs])
    rows, run_counts = counts.sum(axis=0), (counts > 0).sum(axis=0)
    p_values = held_out_p_values(held_out, classifier.model.calibration, settings.per_class)
    sets = p_values > level_of(settings.confidence)
    width = max(5, *map(len, names))
    lines = [
        f"Prediction sets at {100 * settings.confidence:g}% confidence, on rows held out from training:",
        "",
        f"{'class':<{width}}      rows   runs  coverage   alone  set size  often with",
    ]
    for label, name in enumerate(names):
        own, figures = sets[held_out.labels == label], ""
        if len(own):
            often = np.flatnonzero(own.mean(axis=0) > _OFTEN)
            others = [names[other] for other in often if other != label]
            alone = own[:, label] & (own.sum(axis=1) == 1)
            figures = f"{own[:, label].mean():10.1%}{alone.mean():8.1%}{own.sum(axis=1).mean():10.2f}  "
            figures += ", ".join(others[:4]) + (f" and {len(others) - 4} more" if len(others) > 4 else "")
        lines.append(f"{name:<{width}}{rows[label]:10,}{run_counts[label]:7,}{figures}".rstrip())
    lines += ["", "Coverage: the set held the true class. Alone: it held nothing else."]
    lines += lacking_notes(classifier, settings.confidence)
    if single := [name for name, count in zip(names, run_counts, strict=True) if count == 1]:
        which = "Every class" if len(single) == len(names) else ", ".join(single)
        lines.append(
            f"{which}: one run only, so calibration cannot see how runs differ. A second run would show it."
        )
    unproven = np.flatnonzero(classifier.model.calibration.nearness == UNPROVEN)
    if faint := [names[label] for label in unproven if names[label] != NORMAL]:
        lines.append(
            f"{', '.join(faint)}: too like {NORMAL!r} to tell apart without two runs of each, or better tags."
        )
    if NORMAL not in names:
        lines.append(
            f"No rows are labelled {NORMAL!r}: a healthy machine will be unfamiliar, or taken for a fault."
        )
    return "\n".join(lines)


def lacking_notes(classifier: Classifier, confidence: float) -> list[str]:
    return [
        f"The class {name!r} is uncalibrated: it needs {rows} more labelled row{'s' * (rows > 1)} "
        f"for {100 * confidence:g}% confidence."
        for name, rows in classifier.lacking(confidence).items()
    ]
