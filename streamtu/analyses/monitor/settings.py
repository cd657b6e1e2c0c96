"""What the user chose for a monitor, as plain values that can be saved and compared."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from streamtu.core.errors import InputError, check_between, check_count
from streamtu.statistics.energy import Energy
from streamtu.statistics.mmd import MMD

BLOCK_ROWS = 16
FEWEST_REFERENCE_ROWS = 32
FEWEST_RUN_BLOCKS = 10
_DEFAULTS: dict[str, Any] = {"block_rows": None, "alpha": 0.05, "run_length": None, "tolerance": 0.0, "rng": 0}
_STATISTICS: dict[str, type[MMD | Energy]] = {"MMD": MMD, "Energy": Energy}


@dataclass(frozen=True)
class Settings:
    statistic: str
    options: dict[str, Any]  # of the statistic
    block_rows: int
    alpha: float
    run_length: float | None
    tolerance: float
    seed: int

    @classmethod
    def checked(
        cls, statistic: Any, block_rows: int | None, alpha: float, run_length: float | None, tolerance: float, rng: Any
    ) -> "Settings":
        if type(statistic) not in _STATISTICS.values():
            raise InputError(f"a monitor's statistic must be streamtu.MMD() or streamtu.Energy(), not {statistic!r}")
        if statistic.paired or statistic.features is None:
            raise InputError("a monitor keeps no rows, so it can use neither paired=True nor features=None")
        check_between("alpha", alpha, 0, 1)
        if tolerance != 0:
            check_between("tolerance, if not 0,", tolerance, 0)
        if run_length is not None:
            check_between("run_length", run_length, 0)
            if alpha != 0.05:
                raise InputError("alpha and run_length each set the rate of false alarms: give only one")
        if block_rows is None:
            block_rows = BLOCK_ROWS if run_length is None else max(1, min(BLOCK_ROWS, int(run_length // 64)))
        check_count("block_rows", block_rows, 1, 10**9)
        if run_length is not None and run_length < FEWEST_RUN_BLOCKS * block_rows:
            raise InputError(
                f"run_length must be at least {FEWEST_RUN_BLOCKS} blocks, which is "
                f"{FEWEST_RUN_BLOCKS * block_rows:,} rows, not {run_length:g}"
            )
        options = {name: np.asarray(value).item() for name, value in asdict(statistic).items()}
        run_length = None if run_length is None else float(run_length)
        return cls(
            type(statistic).__name__, options, int(block_rows), float(alpha), run_length, float(tolerance), _seed(rng)
        )

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> "Settings":
        """From some of the keys that `as_options` gives, with defaults for the rest."""
        options = dict(options)
        name = options.pop("statistic", "mmd")
        kind = {key.lower(): kind for key, kind in _STATISTICS.items()}[name]
        own = {key: options.pop(key, default) for key, default in _DEFAULTS.items()}
        if odd := options.keys() - {field.name for field in fields(kind)}:
            raise InputError(f"--{min(odd)} does not apply to {name}")
        return cls.checked(kind(**options), **own)

    def as_options(self) -> dict[str, Any]:
        own = {key: getattr(self, "seed" if key == "rng" else key) for key in _DEFAULTS}
        return {"statistic": self.statistic.lower(), **self.options, **own}

    def keywords(self) -> dict[str, Any]:
        """For `Monitor`."""
        return {key: value for key, value in self.as_options().items() if key in _DEFAULTS}

    def make_statistic(self) -> MMD | Energy:
        return _STATISTICS[self.statistic](**self.options)


def _seed(rng: Any) -> int:
    from streamtu.analyses import job  # it loads Dask, which a monitor that is only resumed never needs

    return job.seed_of(rng)
