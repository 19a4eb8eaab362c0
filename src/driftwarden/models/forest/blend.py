"""From the trees' leaves to class probabilities.

Three voices are blended: the leaves' lasting class shares, their recent shares, and one linear model
for the slanted boundaries that trees can only approach in steps. The trust in each is learned online.
"""

import math

import numpy as np

from driftwarden.models.forest.layout import CENTRE, COUNT, SCALE, VARIANCE, VOICES, Forest
from driftwarden.models.forest.trees import LASTING, RECENT, find_leaves
from driftwarden.models.jit import kernel

LINEAR = 2
BLEND = 2 * VOICES  # the row of `Forest.votes` with the result
_FLOOR = np.float32(0.02)  # added to a voice's probabilities, so that none of them has a veto
_TRUST_RATE = 0.005
_LINEAR_RATE = 0.4
_LABEL_NOISE = 0.6  # shared among the classes: the probability at which a label is half believed
_STANDARD, _WEIGHTS = 0, 1  # rows of `Forest.reals`: 1 and the standardised features; the trees' weights


@kernel(_nrt=False)
def vote(forest: Forest) -> int:
    """The most probable class of `forest.row`. The leaves and probabilities stay in the work space."""
    head, votes, classes = forest.head[0], forest.votes, forest.head[0]["classes"]
    find_leaves(forest)
    weights, total = forest.reals[_WEIGHTS], np.float32(0)
    for seat in range(len(forest.seats)):
        weights[seat] = (forest.trees[forest.seats[seat]["tree"]]["accuracy"] + 0.01) ** 4
        total += weights[seat]
    for label in range(classes):
        lasting = recent = np.float32(0)
        for seat in range(len(forest.seats)):
            shares = forest.shares[np.uint32(forest.seats[seat]["tree"]), np.uint32(forest.leaves[seat])]
            lasting += weights[seat] * shares[LASTING, label]
            recent += weights[seat] * shares[RECENT, label]
        votes[LASTING, label], votes[RECENT, label] = lasting / total, recent / total
    _linear_vote(forest)
    for label in range(classes):
        score = 0.0
        for voice in range(VOICES):
            votes[VOICES + voice, label] = math.log(votes[voice, label] + _FLOOR)
            score += head["trust"][voice] * votes[VOICES + voice, label]
        votes[BLEND, label] = score
    return _softmax(votes[BLEND], classes)


@kernel(_nrt=False, fastmath={"reassoc"})
def _linear_vote(forest: Forest) -> None:
    values, standard, moments = forest.row, forest.reals[_STANDARD], forest.moments
    standard[0] = 1
    for feature in range(len(values)):
        score = (values[feature] - moments[CENTRE, feature]) * moments[SCALE, feature]
        standard[feature + 1] = min(max(score, -4.0), 4.0) if score == score else 0.0
    for label in range(forest.head[0]["classes"]):
        total = np.float32(0)
        for feature in range(len(values) + 1):
            total += forest.slopes[label, feature] * standard[feature]
        forest.votes[LINEAR, label] = total
    _softmax(forest.votes[LINEAR], forest.head[0]["classes"])


@kernel(_nrt=False)
def _softmax(scores: np.ndarray, classes: int) -> int:
    best = 0
    for label in range(classes):
        if scores[label] > scores[best]:
            best = label
    top, total = scores[best], np.float32(0)
    for label in range(classes):
        scores[label] = math.exp(max(scores[label] - top, np.float32(-30)))
        total += scores[label]
    for label in range(classes):
        scores[label] /= total
    return best


@kernel(_nrt=False)
def correct(forest: Forest, truth: int) -> None:
    """After `vote`: one gradient step on the log loss, for the trust and for the linear model."""
    head, votes, values, standard = forest.head[0], forest.votes, forest.row, forest.reals[_STANDARD]
    for voice in range(VOICES):
        slope = votes[VOICES + voice, truth]
        for label in range(head["classes"]):
            slope -= votes[BLEND, label] * votes[VOICES + voice, label]
        head["trust"][voice] = max(0.0, head["trust"][voice] + _TRUST_RATE * slope)
    head["trust"][LINEAR] *= head["linear"]
    # A label that the linear model finds most unlikely is taken for noise, and moves it little.
    credible = votes[LINEAR, truth] / (votes[LINEAR, truth] + _LABEL_NOISE / head["classes"])
    rate = _LINEAR_RATE * credible / math.sqrt(len(values) + 1)
    for label in range(head["classes"]):
        error = (label == truth) - votes[LINEAR, label]
        if abs(error) > 1e-3:
            step = np.float32(rate * error)
            for feature in range(len(values) + 1):
                forest.slopes[label, feature] += step * standard[feature]
    if head["rows"] < 256 or head["rows"] % 4 == 0:
        _follow_moments(forest.moments, values)


@kernel(_nrt=False)
def _follow_moments(moments: np.ndarray, values: np.ndarray) -> None:
    """Each feature's fading mean and variance. A wild value counts as ten deviations at most."""
    for feature in range(len(values)):
        if values[feature] == values[feature]:
            moments[COUNT, feature] = min(moments[COUNT, feature] + 1, 500)
            share, gap = 1 / moments[COUNT, feature], values[feature] - moments[CENTRE, feature]
            gap /= max(1.0, abs(gap) * moments[SCALE, feature] / 10)
            moments[CENTRE, feature] += share * gap
            variance = (1 - share) * (moments[VARIANCE, feature] + share * gap * gap)
            moments[VARIANCE, feature] = variance if variance > 1e-70 else 0.0
            moments[SCALE, feature] = 1 / math.sqrt(variance) if variance > 1e-70 else 0.0


@kernel(_nrt=False)
def soften(forest: Forest) -> None:
    """For one tree's sudden drift: a linear model that is sure of itself takes a change for noise."""
    factor = np.float32(0.05 ** (1 / len(forest.seats)))
    for label in range(forest.head[0]["classes"]):
        for feature in range(forest.slopes.shape[1]):
            slope = forest.slopes[label, feature]
            forest.slopes[label, feature] = slope * factor if abs(slope) > 1e-9 else 0
