"""Token sequences packed as a prefix tree, so that what they share is computed once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chartground.models.local.encoding import Tokens

Indices = NDArray[np.int64]

# The most tokens that a pack holds besides its longest sequence.
BRANCH_TOKENS = 4096


@dataclass(frozen=True)
class PrefixTree:
    """Its nodes are numbered from 0. The longest sequence, the trunk, comes first and in order."""

    tokens: Indices
    positions: Indices
    trunk: int
    # The nodes that each sequence passes through.
    paths: dict[Tokens, Indices]
    # For each node, the path of one sequence through it.
    path_through: list[Indices]

    def __len__(self) -> int:
        return len(self.tokens)

    def ancestry(self, nodes: Iterable[int]) -> list[Indices]:
        """For each node, the nodes from the root up to and with it."""
        return [self.path_through[node][: self.positions[node] + 1] for node in nodes]


def pack(sequences: Iterable[Tokens]) -> Iterator[PrefixTree]:
    """Put each distinct sequence in one of a series of trees of bounded size."""
    ordered = sorted(set(sequences))
    arrays = [np.array(sequence, dtype=np.int64) for sequence in ordered]
    shared = [0, *map(_shared_length, arrays, arrays[1:])]
    start = 0
    while start < len(ordered):
        stop = _end_of_pack([len(array) for array in arrays], shared, start)
        yield _grow(ordered[start:stop], arrays[start:stop])
        start = stop


def _shared_length(first: Indices, second: Indices) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def _end_of_pack(lengths: Sequence[int], shared: Sequence[int], start: int) -> int:
    size = longest = lengths[start]
    for stop in range(start + 1, len(lengths)):
        size += lengths[stop] - shared[stop]
        longest = max(longest, lengths[stop])
        if size - longest > BRANCH_TOKENS:
            # What is shared across the cut is computed twice, so cut between charts if possible.
            return min(range(stop, (start + stop) // 2, -1), key=shared.__getitem__)
    return len(lengths)


def _grow(ordered: Sequence[Tokens], arrays: Sequence[Indices]) -> PrefixTree:
    """In sorted order a sequence shares most with a neighbour, so grow outwards from the trunk."""
    trunk = max(range(len(arrays)), key=lambda index: len(arrays[index]))
    paths = {trunk: np.arange(len(arrays[trunk]))}
    tokens, positions = [arrays[trunk]], [paths[trunk]]
    path_through = [paths[trunk]] * len(arrays[trunk])
    for index in (*range(trunk + 1, len(arrays)), *range(trunk - 1, -1, -1)):
        neighbour = index - 1 if index > trunk else index + 1
        shared = _shared_length(arrays[index], arrays[neighbour])
        new = np.arange(len(arrays[index]) - shared)
        paths[index] = np.concatenate([paths[neighbour][:shared], len(path_through) + new])
        tokens.append(arrays[index][shared:])
        positions.append(shared + new)
        path_through += [paths[index]] * len(new)
    return PrefixTree(
        np.concatenate(tokens),
        np.concatenate(positions),
        len(arrays[trunk]),
        {ordered[index]: path for index, path in paths.items()},
        path_through,
    )
