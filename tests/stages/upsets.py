"""What gateways do to a stream. Each upset gives the rows in order of arrival, with the stamps they get."""

import numpy as np

YEAR = 365 * 86_400


def resend(rows, at, length):
    order = np.r_[:at, at - length : rows]
    return order, order


def backlog(rows, start, end, pace, lead=10):
    """After `lead` live rows, the stored ones drain at `pace` for each live one."""
    turns = np.r_[:rows].astype(float)
    turns[start:end] = end + lead - 0.5 + np.arange(end - start) // pace
    order = np.argsort(turns, kind="stable")
    return order, order


def wrong_clock(rows, start, end, error):
    order = np.r_[:rows]
    return order, order + error * ((start <= order) & (order < end))
