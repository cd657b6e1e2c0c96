"""Energy distance."""

from dataclasses import dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.two_sample import TwoSampleStatistic


@dataclass(frozen=True)
class Energy(TwoSampleStatistic):
    """The energy distance 2 E‖X − Y‖ − E‖X − X'‖ − E‖Y − Y'‖. The null: both samples have one distribution.

    It is `MMD` with the kernel −‖x − y‖, and takes the same data.

    Parameters
    ----------
    scale, features, paired
        As for `MMD`.

    References
    ----------
    Székely, G. J. and Rizzo, M. L. (2013). Energy statistics: a class of statistics based on distances. Journal of
    Statistical Planning and Inference, 143, 1249–1272.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 0.3), tu.Energy()).verdict
    'rejected'
    """

    scale: bool = True
    features: int | str | None = "auto"
    paired: bool = False
    bandwidth = "auto"
    kernel = "distance"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features)
