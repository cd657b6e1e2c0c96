"""Distance covariance."""

from dataclasses import dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.independence import MOST_FEATURES, IndependenceStatistic


@dataclass(frozen=True)
class DistanceCovariance(IndependenceStatistic):
    """The squared distance covariance, by the estimator of Székely and Rizzo (2014). The null: independence.

    It is `HSIC` with the kernel −‖x − y‖, and takes the same data and the same `scale` and `features`.
    """

    scale: bool = True
    features: int | str | None = "auto"
    bandwidth, kernel = "auto", "distance"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features, most_features=MOST_FEATURES)
