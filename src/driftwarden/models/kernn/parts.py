"""Switches for the parts of the method, with which the benchmark shows what each one adds."""

from typing import NamedTuple


class Parts(NamedTuple):
    metric: bool = True  # learn the base metric
    kernel: bool = True  # optimise the kernel's factor `q`
    time_features: bool = True
    k: int | None = None  # the number of neighbours, if it is not to be chosen


EVERYTHING = Parts()
