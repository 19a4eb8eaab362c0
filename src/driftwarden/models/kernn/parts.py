"""Switches for the parts of the method, with which the benchmark shows what each one adds."""

from typing import NamedTuple


class Parts(NamedTuple):
    metric: bool = True  # learn the base metric
    time_features: bool = True
    k: int | None = None  # the number of neighbours, if not the usual
    # The kernels to choose from: gamma0 and gamma1, in units of the inverse squared width of a class.
    # gamma1 = 0 leaves `q` at 1, and the first is close to no kernel at all.
    gammas: tuple[tuple[float, float], ...] = ((0.003, 0.0), (0.1, 0.0), (0.1, 0.3), (0.1, 2.0), (0.4, 0.5))


EVERYTHING = Parts()
