"""Principal axes of the pilot's rows, rounded so that float32 projects whole numbers on them exactly."""

import numpy as np

AXIS_STEPS = 256  # an axis is a whole number of these parts in each coordinate
_POWER_STEPS = 4


def principal_axes(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The leading axes of (coordinates, rows), as (axes, coordinates), by subspace iteration (Halko et al., 2011)."""
    centred = points - points.mean(1, keepdims=True)
    basis = np.eye(len(points), dtype=np.float32)
    if len(points) > most:
        basis = rng.standard_normal((len(points), most), np.float32)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(centred @ (centred.T @ basis))[0]
    projected = basis.T @ centred
    turns = np.linalg.eigh((projected @ projected.T).astype(float))[1][:, ::-1]
    return rounded(turns.T @ basis.T)


def rounded(weights: np.ndarray) -> np.ndarray:
    """Weights whose products with small whole numbers add up without error, in whatever order BLAS takes them."""
    return (np.rint(weights * AXIS_STEPS) / AXIS_STEPS).astype(np.float32)


def correlations(points: np.ndarray) -> np.ndarray:
    """Between the rows of `points`. It is 0 for a constant, and on the diagonal."""
    centred = points - points.mean(1, keepdims=True, dtype=np.float32)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-3)
    matrix = centred @ centred.T
    np.fill_diagonal(matrix, 0)
    return matrix
