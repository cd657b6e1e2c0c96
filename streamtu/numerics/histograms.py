"""The compiled loop that counts cells into bins. It checks nothing: `explain/counting.py` prepares its arguments."""

import numpy as np
from numpy import ndarray as Array

from streamtu.numerics.simd import compiled

BINS = 64  # the last is for missing values
_STRIP = 256  # rows of one column at a time, which keeps its cuts and its counts in the first-level cache


@compiled
def count_bins(
    values: Array, edges: Array, cuts: Array, groups: Array, scores: Array, totals: Array, by_run: Array, out: Array
) -> None:
    """Count each cell in totals[column, bin] and by_run[run, column, groups[column, bin]].

    A cell's bin is how many of its column's BINS − 1 cuts it reaches, and out[column, row] gets scores[column, bin].
    Run r is the rows from edges[r] to edges[r + 1].
    """
    cells, bins = np.empty(_STRIP, values.dtype), np.empty(_STRIP, np.uint32)
    for run in range(len(edges) - 1):
        for start in range(edges[run], edges[run + 1], _STRIP):
            block = values[start : min(start + _STRIP, edges[run + 1])]
            for column in range(values.shape[1]):
                own, group, score = cuts[column], groups[column], scores[column]
                for i in range(len(block)):
                    cells[i] = block[i, column]
                # Every fourth cut meets every cell, in vector registers. Two steps of binary search then finish.
                for i in range(len(block)):
                    reached = np.uint32(0)
                    for cut in range(3, BINS - 1, 4):
                        reached = np.uint32(reached + np.uint32(4) * np.uint32(cells[i] >= own[cut]))
                    bins[i] = reached
                for i in range(len(block)):
                    bins[i] += np.uint32(2) * np.uint32(cells[i] >= own[bins[i] + np.uint32(1)])
                for i in range(len(block)):
                    bins[i] = bins[i] + np.uint32(cells[i] >= own[bins[i]]) if cells[i] == cells[i] else BINS - 1
                total, in_run, scored = totals[column], by_run[run, column], out[column, start:]
                for i in range(len(block)):
                    place = bins[i]
                    total[place] += 1
                    in_run[group[place]] += 1
                    scored[i] = score[place]
