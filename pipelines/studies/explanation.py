"""Measure `explain=True`, and write the tables into docs/explain.md.

    python -m pipelines.studies.explanation [naming] [real FOLDER] [picture]

FOLDER holds skab/other/6.csv (github.com/waico/SKAB) and wine_quality/winequality-{red,white}.csv (UCI).
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import streamtu as tu
from pipelines.studies import simulate
from pipelines.tables import DOCS, publish
from streamtu.cli.main import main

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def shifted(kind, rows, columns, shift, ratio=1):
    """A way to draw (x, y), where y has `ratio` times the rows and its first three columns are moved by `shift`."""

    def draw(rng):
        x, y = kind(rng, rows, columns), kind(rng, rows * ratio, columns)
        y[:, :3] += shift
        return x, y

    return draw


def names(label, runs, draw):
    return [set(result.changed_columns) for result in simulate.results(label, runs, draw, tu.MMD(), explain=True)]


def naming():
    cases = [
        ("normal", simulate.normal, 20_000, 1, 200, 0.3, 20),
        ("normal", simulate.normal, 500, 1, 20, 1, 60),
        ("Cauchy", simulate.cauchy, 500, 1, 20, 2, 60),
        ("3% ones", simulate.tied, 100, 50, 20, 1, 60),
        ("AR(0.5)", simulate.autoregressive(0.5), 500, 1, 20, 2, 60),
        ("AR(0.9)", simulate.autoregressive(0.9), 4_000, 1, 20, 1.5, 60),
        ("AR(0.99)", simulate.autoregressive(0.99), 4_000, 1, 20, 5, 60),
        ("random walk", simulate.random_walk, 1_000, 1, 20, 5_000, 60),
    ]

    def row(name, kind, rows, ratio, columns, shift, runs):
        label = f"naming {name} {rows} {columns}"
        quiet = names(f"{label} null", runs, shifted(kind, rows, columns, 0, ratio))
        moved = names(label, runs, shifted(kind, rows, columns, shift, ratio))
        rates = ([*map(bool, quiet)], [each == {0, 1, 2} for each in moved], [bool(each - {0, 1, 2}) for each in moved])
        sizes = f"{rows:,}" if ratio == 1 else f"{rows:,} and {rows * ratio:,}"
        return name, sizes, columns, f"{shift:,}", runs, *(float(np.mean(each)) for each in rates)

    header = ["Data", "Rows", "Columns", "Shift", "Runs", "No shift: any named", "Exactly the 3", "Any other named"]
    publish("explain-naming", header, (row(*case) for case in cases))


def real(folder):
    pump, wine = Path(folder, "skab/other/6.csv"), Path(folder, "wine_quality")
    sensors = range(1, 9)
    cases = {
        "SKAB other/6: before its fault, and during it": [
            tu.Sample(pump, columns=sensors, rows=rows) for rows in ((0, 573), (573, 975))
        ],
        "UCI wine quality: red and white": [wine / f"winequality-{colour}.csv" for colour in ("red", "white")],
    }
    results = {name: tu.u_test(tuple(data), tu.MMD(), explain=True) for name, data in cases.items()}
    rows = [(name, len(r.changed_columns), ", ".join(r.changed_columns[:3])) for name, r in results.items()]
    publish("explain-real", ["Data", "Columns named", "The first three"], rows)


def picture():
    """The top of the report on the demo's damaged flights, for the README."""
    from PIL import Image
    from playwright.sync_api import sync_playwright

    target = DOCS / "images" / "report.png"
    with TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        main(["demo", "--folder", "."])
        main(["compare", "july_a.zarr", "july_broken.zarr", "--report", "report.html"])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM)
        page = browser.new_page(viewport={"width": 1080, "height": 800})
        page.goto(Path("report.html").absolute().as_uri())
        cards = page.locator(".cards").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1080, "height": cards["y"] + cards["height"] + 20}
        page.screenshot(path="report.png", full_page=True, clip=clip)
        Image.open("report.png").convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(target, optimize=True)


STUDIES = [naming]

if __name__ == "__main__":
    arguments = iter(sys.argv[1:] or ["naming"])
    for word in arguments:
        {"naming": naming, "picture": picture, "real": lambda: real(next(arguments))}[word]()
