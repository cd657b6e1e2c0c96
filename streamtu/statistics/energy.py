"""Energy distance."""

from dataclasses import dataclass

from streamtu.core.errors import use_python_numbers
from streamtu.sketch.kernels import check_options
from streamtu.statistics.two_sample import TwoSampleStatistic


@dataclass(frozen=True)
class Energy(TwoSampleStatistic):
    """The energy distance 2 E‖X − Y‖ − E‖X − X'‖ − E‖Y − Y'‖. The null: both samples have one distribution.

    It is `MMD` with the kernel −‖x − y‖, and takes the same data and the same `scale`, `features` and `paired`.
    """

    scale: bool = True
    features: int | str | None = "auto"
    paired: bool = False
    bandwidth, kernel = "auto", "distance"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_options(self.bandwidth, self.scale, self.features)
