"""Level and power on rows that come in an order, and on columns as real data has them."""

import numpy as np
import pandas as pd

import streamtu as tu
from pipelines.studies.simulate import (
    autoregressive,
    cycle,
    day_effects,
    default_and_full,
    interleaved_groups,
    normal,
    random_walk,
    rate,
    shuffled_and_ordered,
    stretch_shifted,
    two_samples,
    with_slow_part,
)
from pipelines.tables import publish

KINDS = {
    "independent": normal,
    **{f"AR({phi})": autoregressive(phi) for phi in (0.5, 0.9, 0.99)},
    "noise and a slow part": with_slow_part,
    "32 days with normal effects": day_effects,
    "a cycle of 288 rows": cycle(288),
    "random walk": random_walk,
}
GROUPS = "users of 30 rows, interleaved, with `group=`"


def null_draw(name, rows, columns, relates):
    if name == GROUPS:
        return interleaved_groups(rows, columns, related_sides=relates)
    return two_samples(KINDS[name], rows, columns) if name in KINDS else shuffled_and_ordered(rows, columns)


def ordered_level(runs=1000):
    """Half of the runs have one column, and half four. Long samples take the features route, which is quicker."""

    def verdicts(name, rows, statistic):
        found = []
        for columns in (1, 4):
            draw = null_draw(name, rows, columns, statistic.relates)
            pairs = default_and_full(
                f"{name} {rows} {columns}", runs // 2, draw, statistic, 0 if name == GROUPS else None
            )
            found += [[result.verdict for result in pair] for pair in pairs]
        return np.transpose(found)

    def table():
        for rows, statistics in ((300, (tu.MMD(), tu.HSIC())), (8192, (tu.MMD(features=384), tu.HSIC(features=48)))):
            for name in (*KINDS, "shuffled against AR(0.99)", GROUPS):
                found = np.vstack([verdicts(name, rows, statistic) for statistic in statistics])
                yield name, f"{rows:,}", *np.mean(found == "rejected", 1), np.mean(found[0] == "inconclusive")

    header = ["Kind", "Rows", "MMD", "MMD, `Full()`", "HSIC", "HSIC, `Full()`", "MMD inconclusive"]
    publish("ordered-level", header, table())


def hard_level(runs=400):
    """Where the rows say little of their own noise."""

    def hidden_slow_part(rng, rows, columns):
        return normal(rng, rows, columns) + 0.1 * autoregressive(0.995)(rng, rows, columns)

    def storms(rng, rows, columns):
        return normal(rng, rows, columns) + 0.3 * rng.lognormal(size=(32, columns))[np.arange(rows) * 32 // rows]

    settings = {
        "12 rows of AR(0.9)": two_samples(autoregressive(0.9), 12, 1),
        "15 rows of a random walk": two_samples(random_walk, 15, 1),
        "300 rows of noise + 0.1 AR(0.995)": two_samples(hidden_slow_part, 300, 1),
        "2,048 rows in 32 days with lognormal effects": two_samples(storms, 2048, 1),
    }
    rows = (
        (name, *(rate(name, runs, draw, tu.MMD(), method=method) for method in (tu.TwoStage(), tu.Full())))
        for name, draw in settings.items()
    )
    publish("hard-level", ["Rows", "MMD", "MMD, `Full()`"], rows)


def stretch_power(runs=50):
    rows = (
        (place, *(rate(place, runs, stretch_shifted(8192, 4, start, start + 0.2, by), tu.MMD()) for by in (1, 3, 100)))
        for place, start in (("first", 0), ("middle", 0.4), ("last", 0.8))
    )
    publish("stretch-power", ["The fifth that is shifted", "By 1", "By 3", "By 100"], rows)


def _sorted(shift):
    def draw(rng):
        x, y = two_samples(normal, 4096, 2, shift)(rng)
        return x[np.argsort(x[:, 0])], y

    return draw


def changed(change):
    def draw(rng):
        x, y = (pd.DataFrame(rng.standard_normal((5000, 6))).add_prefix("c") for _ in "xy")
        for table in (x, y):
            table["kind"] = rng.choice(list("abcde"), 5000)
        change(rng, x, y)
        return x, y

    return draw


def gaps(rng, x, y):
    y.loc[rng.random(len(y)) < 0.1, "c0"] = np.nan


def new_category(rng, x, y):
    y.loc[rng.random(len(y)) < 0.05, "kind"] = "new"


def tiny_column(rng, x, y):
    x["c0"], y["c0"] = x["c0"] * 1e-6, (y["c0"] + 0.3) * 1e-6


def wild_cell(rng, x, y):
    y["c0"] += 0.3
    x.loc[0, "c0"] = 1e12  # the first row is always in the pilot


def ordered_power(runs=400):
    ar, weak = autoregressive(0.9), two_samples(normal, 8192, 4, 0.075)
    settings = [
        ("AR(0.9), 8,192 rows, 1 column, shift 0.5", two_samples(ar, 8192, 1, 0.5), {}),
        ("The same in one of 4 columns", two_samples(ar, 8192, 4, 0.5), {}),
        ("Independent rows, 8,192 × 4, shift 0.075", weak, {}),
        ('The same with `dependence="none"`', weak, {"dependence": "none"}),
        ("Sorted against unsorted, 4,096 × 2, no change", _sorted(0), {}),
        ("The same with `shuffle=True`", _sorted(0), {"shuffle": True}),
        ("The same with a shift of 0.2", _sorted(0.2), {"shuffle": True}),
        ("5,000 rows, 6 numbers and a category: no change", changed(lambda *_: None), {}),
        ("10% of one column goes missing", changed(gaps), {}),
        ("A new category in 5% of rows", changed(new_category), {}),
        ("Shift 0.3 in a column a million times smaller", changed(tiny_column), {}),
        ("Shift 0.3 in a column where one cell holds 10¹²", changed(wild_cell), {}),
    ]
    rows = ((name, rate("order", runs, draw, tu.MMD(), **options)) for name, draw, options in settings)
    publish("ordered-power", ["Setting", "Rejected"], rows)


STUDIES = [ordered_level, hard_level, stretch_power, ordered_power]
