"""Distance covariance."""

from dataclasses import dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.independence import MOST_FEATURES, IndependenceStatistic


@dataclass(frozen=True)
class DistanceCovariance(IndependenceStatistic):
    """The squared distance covariance, by the estimator of Székely and Rizzo (2014). The null: independence.

    It is `HSIC` with the kernel −‖x − y‖, and takes the same data.

    Parameters
    ----------
    scale, features
        As for `HSIC`.

    References
    ----------
    Székely, G. J. and Rizzo, M. L. (2014). Partial distance correlation with methods for dissimilarities. Annals of
    Statistics, 42, 2382–2412.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, x**2 + y), tu.DistanceCovariance()).verdict
    'rejected'
    """

    scale: bool = True
    features: int | str | None = "auto"
    bandwidth = "auto"
    kernel = "distance"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features, most_features=MOST_FEATURES)
