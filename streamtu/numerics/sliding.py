"""The monitor's compiled loop. `monitor/windows.py` prepares its arguments, and describes the windows."""

import numpy as np

from streamtu.numerics.simd import compiled

_LANES = 64


@compiled
def _distance(
    total: np.ndarray, mark: np.ndarray, blocks: int, centre: np.ndarray, amplitudes: np.ndarray, lanes: np.ndarray
) -> float:
    """A sum for each lane lets the loop vectorise with its order of additions fixed."""
    lanes[:] = 0
    share = 1 / blocks
    for start in range(0, len(total), _LANES):
        now, then, middle, size = total[start:], mark[start:], centre[start:], amplitudes[start:]
        for i in range(min(_LANES, len(now))):
            gap = ((now[i] - then[i]) * share - middle[i]) * size[i]
            lanes[i] += gap * gap
    return lanes.sum()


@compiled
def slide_windows(
    sums: np.ndarray,
    blocks: int,
    marks: np.ndarray,
    since: int,
    origin: np.ndarray,
    centre: np.ndarray,
    amplitudes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each block to the running totals in `marks`, and put the distance of each window that is due in `out`."""
    total, lanes = marks[0, blocks % 4].copy(), np.empty(_LANES)
    for block in range(len(sums)):
        added = sums[block]
        for i in range(len(total)):
            total[i] += added[i]
        step = blocks + block + 1
        if since >= 0:
            out[block, -1] = _distance(total, origin, step - since, centre, amplitudes, lanes)
        for level in range(len(marks)):
            for steps in range(3 if level else 1, min(4, step) + 1):
                mark = marks[level, (step - steps) % 4]
                out[block, 2 * level + steps - 1] = _distance(total, mark, steps << level, centre, amplitudes, lanes)
            mark = marks[level, step % 4]
            for i in range(len(total)):
                mark[i] = total[i]
            if step % 2:
                break
            step //= 2
