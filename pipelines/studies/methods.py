"""The methods' power at equal measured level, the two published power formulas, and the two-stage limit."""

import matplotlib.pyplot as plt
import numpy as np
from numpy.polynomial.hermite_e import hermeval
from scipy import stats

import streamtu as tu
from pipelines.studies.cases import product
from pipelines.studies.simulate import generators, normal, results, two_samples
from pipelines.tables import DOCS, publish

ROWS, COLUMNS, BANDWIDTH = 1024, 4, 2.0
STATISTIC = tu.MMD(BANDWIDTH, scale=False, paired=True, features=256)
UNGUARDED = {
    "Full": tu.Full("spectral"),
    "t = 2, m = 2": tu.TwoStage(2, 2, null="hermite"),
    "t = 2, m = 4": tu.TwoStage(2, 4, null="hermite"),
    "t = 2, m = 16": tu.TwoStage(2, 16, null="hermite"),
    "t = 3, m = 4": tu.TwoStage(3, 4, null="hermite"),
    "t = 4, m = 4": tu.TwoStage(4, 4, null="hermite"),
    "B-test, m = 32": tu.Block(32, subsets="all"),
    "T_{m,1}, m = 32": tu.Block(32),
    "Incomplete, N = n": tu.Incomplete(ROWS),
    "Incomplete, N = n^0.8": tu.Incomplete(),
}
SHIFTS = (0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8)


def _run(method, shift, runs):
    draw = two_samples(normal, ROWS, COLUMNS, shift)
    return list(results(f"methods {shift}", runs, draw, STATISTIC, method=method, dependence="none"))


def _theta_and_sigma(shift):
    """θ, and σ = 2 sd(E[h | Z]), in closed form for normal rows but for one Monte Carlo variance."""

    def embedding(points, centre):
        spread = BANDWIDTH**2 + 1
        return (BANDWIDTH**2 / spread) ** (COLUMNS / 2) * np.exp(-np.square(points - centre).sum(1) / (2 * spread))

    x, y = two_samples(normal, 400_000, COLUMNS, shift)(np.random.default_rng(0))
    moved = np.r_[shift, np.zeros(COLUMNS - 1)]
    first = embedding(x, 0) - embedding(x, moved) + embedding(y, moved) - embedding(y, 0)
    return first.mean(), 2 * first.std()


def method_power(null_runs=2000, runs=400):
    """Each method rejects above the 95% point of its own statistic's simulated null, so all have one level."""
    powers, nulls, rows = {}, {}, []
    for name, method in UNGUARDED.items():
        nulls[name] = _run(method, 0, null_runs)
        critical = np.quantile([result.statistic for result in nulls[name]], 0.95)
        powers[name] = [float(np.mean([r.statistic > critical for r in _run(method, s, runs)])) for s in SHIFTS]
        rows.append((name, float(np.mean([result.pvalue <= 0.05 for result in nulls[name]])), *powers[name]))
    publish("method-power", ["Method", "Level of its own null", *(f"Shift {shift}" for shift in SHIFTS)], rows)

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
    for name, power in powers.items():
        left.plot(SHIFTS, power, "o-", markersize=3, label=name)
    left.set(title="Power at a measured level of 0.05", xlabel="Shift in one column", ylabel="Power", xlim=(0.05, 1.25))
    left.legend(fontsize=8, loc="lower right")
    shifts = np.linspace(0.02, 0.42, 41)
    theta, sigma = np.array([_theta_and_sigma(shift) for shift in shifts]).T
    critical = np.quantile([ROWS * result.estimate for result in nulls["Full"]], 0.95)
    v = np.mean([result.v for result in nulls["Full"]])
    formulas = {"Full": stats.norm.sf((critical / ROWS**0.5 - theta * ROWS**0.5) / sigma)}
    for blocks in (4, 16):
        formulas[f"t = 2, m = {blocks}"] = stats.chi2.sf(1 + 2.8414588 - ROWS * theta**2 * ROWS / blocks / v**2, 1)
    for name, curve in formulas.items():
        colour = f"C{list(powers).index(name)}"
        right.plot(shifts, curve, "--", color=colour, label=f"{name}: formula")
        right.plot(SHIFTS[:5], powers[name][:5], "o", color=colour, label=f"{name}: simulated")
    right.set(title="The two power formulas", xlabel="Shift in one column")
    right.legend(fontsize=8, loc="lower right")
    figure.savefig(DOCS / "images/method-power.png", dpi=90)


def hermite_limit(runs=1000):
    """h = x₁x₂ has v = √2. Blocks have 8 rows, whose U_j vary by 8 / 7 of the limit."""
    statistic, counts, orders = tu.CustomStatistic(product, 2, 1), (4, 16, 128), (2, 3, 4)
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
    levels, rows = np.linspace(0.01, 0.99, 99), []
    limits = {t: hermeval(stats.norm.ppf(np.linspace(0, 1, 200_001)[1:-1]), [0] * t + [1]) for t in orders}
    for blocks in counts:
        row = [blocks]
        for t, axis in zip(orders, axes, strict=True):
            draws, method = generators(f"limit {blocks}", runs), tu.TwoStage(t, blocks, null="hermite")
            found = [
                tu.u_test(normal(rng, 8 * blocks, 1), statistic, method=method, dependence="none") for rng in draws
            ]
            values = np.array([result.statistic for result in found]) * (blocks / (2 * 8 / 7)) ** (t / 2)
            axis.plot(np.quantile(values, levels), levels, label=f"m = {blocks}")
            row.append(float(stats.ks_2samp(values, limits[t]).statistic))
        rows.append(row)
    for t, axis in zip(orders, axes, strict=True):
        axis.plot(np.quantile(limits[t], levels), levels, "k--", label="H_t(Z)")
        axis.set(title=f"t = {t}", xlabel="m^(t/2) T / v^t", xlim=(-7, 7))
    axes[0].set(ylabel="Distribution function")
    axes[0].legend(fontsize=8)
    figure.savefig(DOCS / "images/hermite-limit.png", dpi=90)
    publish("hermite-limit", ["m", *(f"t = {t}" for t in orders)], rows)


STUDIES = [method_power, hermite_limit]
