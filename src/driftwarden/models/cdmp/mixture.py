"""The regions of operation as the kernels read them: a Gaussian for each, in precisions and slopes."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.residuals import group_shape
from driftwarden.schemas.stored import Array, require, stored

_F = np.float32


@stored()
class Regions(NamedTuple):
    shares: Annotated[np.ndarray, Array(_F, None)]  # of the healthy rows
    means: Annotated[np.ndarray, Array(_F, "shares", "inputs")]
    # For each group of symptoms, the precision matrix of the given inputs and that group.
    precisions: Annotated[np.ndarray, Array(_F, "shares", None, "size", "size")]
    heights: Annotated[np.ndarray, Array(_F, "shares")]  # the log density at the mean
    given: Annotated[np.ndarray, Array(_F, "shares", "c", "c")]  # the precision of the given inputs alone
    slopes: Annotated[np.ndarray, Array(_F, "shares", "c", "symptoms")]  # of the symptoms on those
    scatter: Annotated[np.ndarray, Array(_F, "shares", "symptoms")]  # the standard deviation that is left
    bounds: Annotated[np.ndarray, Array(_F, 2, "c")]  # of the given inputs: beyond them conditions are new

    def check(self) -> None:
        (count, given, symptoms), (groups, size) = self.slopes.shape, self.precisions.shape[1:3]
        whole = count and self.means.shape[1] == given + symptoms
        require(whole and groups * (size - given) >= symptoms, "the regions do not fit their inputs")


def group_inputs(given: int, symptoms: int) -> list[np.ndarray]:
    groups, slots = group_shape(max(symptoms, 1))
    return [np.r_[:given, given + g * slots : given + min((g + 1) * slots, symptoms)] for g in range(groups)]


def new_regions(
    shares: np.ndarray, means: np.ndarray, covariances: list[np.ndarray], bounds: np.ndarray
) -> Regions:
    """`covariances` has regions x inputs x inputs for each of the `group_inputs`."""
    size, given = covariances[0].shape[-1], bounds.shape[1]
    precisions = np.zeros((len(shares), len(covariances), size, size), _F)
    alone, slopes, variances = np.linalg.inv(covariances[0][:, :given, :given]), [], []
    for group, own in enumerate(covariances):
        precisions[:, group, : own.shape[1], : own.shape[1]] = np.linalg.inv(own)
        cross = own[:, :given, given:]
        slopes.append(alone @ cross)
        variances.append(np.diagonal(own, 0, 1, 2)[:, given:] - (cross * slopes[-1]).sum(axis=1))
    heights = -sum(np.linalg.slogdet(own)[1] for own in covariances) / 2
    scatter = np.sqrt(np.concatenate(variances, axis=1))
    parts = shares, means, precisions, heights, alone, np.concatenate(slopes, axis=2), scatter, bounds
    return Regions(*(np.ascontiguousarray(part, _F) for part in parts))
