"""The Hilbert-Schmidt independence criterion."""

from dataclasses import KW_ONLY, dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.independence import MOST_FEATURES, IndependenceStatistic


@dataclass(frozen=True)
class HSIC(IndependenceStatistic):
    """The Hilbert-Schmidt independence criterion, by the estimator of Song et al. (2012). The null: independence.

    The data is `(x, y)`, with the same rows and any columns. The options are those of `MMD`, and apply to each side
    on its own. `features` counts one side's: by default 128, and 256 for a side of more than eight coordinates.
    """

    bandwidth: float | str = "auto"
    scale: bool = True
    features: int | str | None = "auto"
    _: KW_ONLY
    kernel: str = "gaussian"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features, self.kernel, MOST_FEATURES)
