"""Maximum mean discrepancy."""

from dataclasses import KW_ONLY, dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.two_sample import TwoSampleStatistic


@dataclass(frozen=True)
class MMD(TwoSampleStatistic):
    """The squared maximum mean discrepancy (Gretton et al., 2012). The null: both samples have one distribution.

    The data is `(x, y)`, with the same columns and any numbers of rows.

    Parameters
    ----------
    bandwidth
        A number s gives the one kernel exp(−‖x − y‖² / 2s²). "median" takes the median distance for s, and "auto"
        averages three to six kernels, from twice the median distance down in halves.
    scale
        Give each column a robust standard deviation of 1 first. False uses raw values, which must be finite numbers.
    features
        None sums every pair, in O(n²) time. A count, rounded up to a multiple of twice the bandwidths, takes one pass
        with that many Fourier features. "auto" is exact while that takes under about 50 ms.
    paired
        Row i of x goes with row i of y, and the two are never compared with each other.
    kernel
        "gaussian", "laplace" for exp(−‖x − y‖ / s), or "imq" for (1 + ‖x − y‖² / s²)^(−1/2).

    References
    ----------
    Gretton, A., Borgwardt, K. M., Rasch, M. J., Schölkopf, B. and Smola, A. (2012). A kernel two-sample test. Journal
    of Machine Learning Research, 13, 723–773.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, 1.5 * y), tu.MMD()).verdict
    'rejected'
    """

    bandwidth: float | str = "auto"
    scale: bool = True
    features: int | str | None = "auto"
    paired: bool = False
    _: KW_ONLY
    kernel: str = "gaussian"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features, self.kernel)
