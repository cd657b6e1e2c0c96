"""The Hilbert-Schmidt independence criterion."""

from dataclasses import KW_ONLY, dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.independence import MOST_FEATURES, IndependenceStatistic


@dataclass(frozen=True)
class HSIC(IndependenceStatistic):
    """The Hilbert-Schmidt independence criterion, by the estimator of Song et al. (2012). The null: independence.

    The data is `(x, y)`, with the same rows and any columns.

    Parameters
    ----------
    bandwidth, scale, kernel
        As for `MMD`. They apply to each side on its own.
    features
        As for `MMD`, but a count is one side's: by default 128, and 256 for a side of more than eight coordinates.

    References
    ----------
    Song, L., Smola, A., Gretton, A., Bedo, J. and Borgwardt, K. (2012). Feature selection via dependence maximization.
    Journal of Machine Learning Research, 13, 1393–1434.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, x**2 + y), tu.HSIC()).verdict
    'rejected'
    """

    bandwidth: float | str = "auto"
    scale: bool = True
    features: int | str | None = "auto"
    _: KW_ONLY
    kernel: str = "gaussian"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features, self.kernel, MOST_FEATURES)
