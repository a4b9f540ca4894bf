"""Paths through a note's tags, compiled. `scores` has a row for each word, and `transitions` one for each tag before.

Both hold logarithms. The last row of `transitions` is for the first word, which has no tag before it.
"""

import numpy as np

from clinmlm.core.kernels import kernel


@kernel
def best_path(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Viterbi's algorithm. It works out where a tag came from only on the way back, so that its loop is vectorised."""
    words, tags = scores.shape
    path, totals, best = np.zeros(words, np.int64), np.empty((words, tags)), np.empty(tags)
    if not words:
        return path
    totals[0] = scores[0] + transitions[tags]
    for word in range(1, words):
        best[:] = -np.inf
        for before in range(tags):
            reached = totals[word - 1, before]
            for tag in range(tags):
                total = reached + transitions[before, tag]
                best[tag] = total if total > best[tag] else best[tag]
        for tag in range(tags):
            totals[word, tag] = best[tag] + scores[word, tag]
    path[-1] = totals[-1].argmax()
    for word in range(words - 1, 0, -1):
        for before in range(tags):
            best[before] = totals[word - 1, before] + transitions[before, path[word]]
        path[word - 1] = best.argmax()
    return path


def marginals(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Each tag's probability at each word, over all paths."""
    onward = np.exp(transitions)
    return _forward_backward(np.exp(scores - scores.max(1, keepdims=True)), onward, onward[:-1].T.copy())


@kernel
def _forward_backward(odds: np.ndarray, onward: np.ndarray, backward: np.ndarray) -> np.ndarray:
    words, tags = odds.shape
    chances, reached = np.empty((words, tags)), onward[tags].copy()
    for word in range(words):
        _scaled_product(reached, odds[word], chances[word])
        _step(chances[word], onward, reached)
    ahead, later = np.ones(tags), np.empty(tags)
    for word in range(words - 2, -1, -1):
        _scaled_product(ahead, odds[word + 1], later)
        _step(later, backward, ahead)
        _scaled_product(ahead, chances[word], chances[word])
    return chances


@kernel
def _scaled_product(first: np.ndarray, second: np.ndarray, product: np.ndarray) -> None:
    """Fills `product`, which adds up to 1."""
    whole = 0.0
    for tag in range(len(product)):
        product[tag] = first[tag] * second[tag]
        whole += product[tag]
    for tag in range(len(product)):
        product[tag] /= whole


@kernel
def _step(chances: np.ndarray, transitions: np.ndarray, reached: np.ndarray) -> None:
    """Fills `reached` with the vector times the matrix, row by row, so that the loop is vectorised."""
    reached[:] = 0
    for before in range(len(chances)):
        chance = chances[before]
        for tag in range(len(reached)):
            reached[tag] += chance * transitions[before, tag]
