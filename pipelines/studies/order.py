"""Level and power on rows that come in an order, and on columns as real data has them."""

import numpy as np
import pandas as pd

import streamtu as tu
from pipelines.studies.simulate import autoregressive, normal, random_walk, rate, results, two_samples
from pipelines.tables import publish


def ordered_level(runs=400):
    kinds = {"independent": normal, **{f"AR({phi})": autoregressive(phi) for phi in (0.5, 0.9, 0.99)}}

    def rows():
        for name, kind in (kinds | {"random walk": random_walk}).items():
            for columns in (1, 4):
                draw, label = two_samples(kind, 8192, columns), f"{name} {columns}"
                verdicts = np.array([result.verdict for result in results(label, runs, draw, tu.MMD())])
                yield (
                    *(
                        name,
                        columns,
                        float(np.mean(verdicts == "rejected")),
                        float(np.mean(verdicts == "inconclusive")),
                    ),
                    rate(label, runs, draw, tu.MMD(), method=tu.Full()),
                    rate(label, runs, draw, tu.HSIC()),
                    rate(label, runs // 4, draw, tu.MMD(), dependence="none"),
                )

    header = ["Rows", "Columns", "MMD", "MMD inconclusive", "MMD, `Full()`", "HSIC", 'MMD, `dependence="none"`']
    publish("ordered-level", header, rows())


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


STUDIES = [ordered_level, ordered_power]
