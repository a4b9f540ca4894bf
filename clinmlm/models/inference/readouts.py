"""An encoder with the first layer of each head that reads it. It keeps their outputs for recent sequences."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clinmlm.models.inference.encoder import Encoder
from clinmlm.models.inference.linear import Linear
from clinmlm.models.inference.threads import in_threads

CACHE_BYTES = 32 << 20
_BYTES_OF_ENTRY = 400  # beside its ids and its outputs
_TOKENS_AT_ONCE = 512  # more would spill out of a core's own cache


class Readout(NamedTuple):
    layer: Linear
    at_first_token: bool


Outputs = list[np.ndarray]  # of one sequence: for each readout, a line for each token that it reads


class SharedEncoder:
    def __init__(self, encoder: Encoder, threads: int) -> None:
        self._encoder, self._threads = encoder, threads
        self._readouts: list[Readout] = []
        self._cache: OrderedDict[bytes, Outputs] = OrderedDict()
        self._bytes = 0

    def add(self, readout: Readout) -> int:
        """Gives its place among a sequence's outputs."""
        self._readouts.append(readout)
        self._cache.clear()
        self._bytes = 0
        return len(self._readouts) - 1

    def __call__(self, sequences: Sequence[np.ndarray]) -> list[Outputs]:
        keys = [each.tobytes() for each in sequences]
        distinct = dict(zip(keys, sequences, strict=True))
        new = {key: each for key, each in distinct.items() if key not in self._cache}
        passes = in_threads(self._read, list(_passes(list(new.values()))), self._threads)
        self._cache.update(zip(new, (outputs for each in passes for outputs in each), strict=True))
        self._bytes += sum(_size(key, self._cache[key]) for key in new)
        found = [self._cache[key] for key in keys]
        for key in distinct:
            self._cache.move_to_end(key)
        while self._bytes > CACHE_BYTES:
            self._bytes -= _size(*self._cache.popitem(last=False))
        return found

    def _read(self, sequences: list[np.ndarray]) -> list[Outputs]:
        hidden = self._encoder(sequences)
        bounds = np.cumsum([0, *(each.shape[-1] for each in sequences)])
        by_readout = [
            layer.of_plain(hidden[bounds[:-1]])[:, None]
            if at_first_token
            else np.split(layer(hidden)[:, : layer.outputs], bounds)[1:-1]
            for layer, at_first_token in self._readouts
        ]
        return [[each.copy() for each in outputs] for outputs in zip(*by_readout, strict=True)]


def _size(key: bytes, outputs: Outputs) -> int:
    return _BYTES_OF_ENTRY + len(key) + sum(each.nbytes for each in outputs)


def _passes(sequences: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    start = tokens = 0
    for stop, sequence in enumerate(sequences, 1):
        tokens += sequence.shape[-1]
        if tokens >= _TOKENS_AT_ONCE or stop == len(sequences):
            yield sequences[start:stop]
            start, tokens = stop, 0
