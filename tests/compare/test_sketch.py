"""The sketch's sums against their definitions, and what must not change them."""

import numpy as np
import pandas as pd
import pytest

from streamtu.analyses.compare.findings import describe
from streamtu.core.errors import InputError
from streamtu.inference.contrasts import contrast_evidence
from streamtu.sketch import histograms, stored
from streamtu.sketch.pilot import take_pilots
from streamtu.sketch.views import fit_sketch
from streamtu.sources.opening import open_samples


def table(rng, rows):
    size, kind = rng.lognormal(size=rows), rng.integers(300, size=rows) ** 2 // 3000
    gappy = np.where(rng.random(rows) < 0.1, np.nan, size + kind + rng.normal(size=rows))
    return {"size": size, "gappy": gappy, "kind": kind.astype(str), "vector": rng.normal(size=(rows, 70))}


@pytest.fixture(scope="module")
def fitted():
    """A sketch of one sample, and other rows."""
    rng = np.random.default_rng(0)
    with open_samples([table(rng, 1500), table(rng, 1300)], matched=True) as (x, y):
        return fit_sketch(take_pilots([x], 2000), rng), y.read(0, y.rows)


@pytest.mark.parametrize("count", [1, 15, 16, 40, 63, 64, 127])
def test_values_are_placed_as_searchsorted_does(count):
    rng = np.random.default_rng(count)
    cuts = np.sort(rng.normal(size=count)).astype(np.float32)
    values = np.concatenate([cuts, [np.nan, np.inf, -np.inf], rng.normal(size=700)]).astype(np.float32)
    wanted = np.where(np.isnan(values), count + 1, cuts.searchsorted(values, "right"))
    assert histograms.placed(values[None], histograms.padded([cuts]))[0].tolist() == wanted.tolist()


def test_sums_follow_their_definitions(fitted):
    sketch, rows = fitted
    (sums,), placed = sketch.summarise(rows, np.array([0, len(rows)])).sums, sketch.place(rows)
    for channel, places in enumerate(placed.places):
        own = sums[sketch.offsets[channel] : sketch.offsets[channel + 1]]
        assert own.tolist() == np.bincount(places, minlength=len(own)).tolist()
    points = sketch.pairs.coordinates(placed.places, placed.scores).astype(float)
    products = points[sketch.pairs.pairs].prod(1)
    wanted = np.stack([products.sum(1), np.square(products).sum(1)], axis=1).ravel()
    assert sums[sketch.offsets[-1] : sketch.outer_offset].tolist() == wanted.tolist()

    levels = sketch.columns.codes[0, : sketch.columns.levels[0]]
    counts = pd.Series(rows[:, 2]).value_counts().reindex(levels, fill_value=0)
    assert sums[sketch.offsets[len(sketch.columns.cuts)] :][: len(levels)].tolist() == counts.tolist()
    points = sketch.columns.values(rows)[1][0]
    distances = np.square(sketch.cells[1].centres[:, :, None] - points).sum(1)
    assert placed.places[-2].tolist() == distances.argmin(0).tolist()


def test_a_rows_features_do_not_depend_on_the_rows_beside_it(fitted):
    sketch, rows = fitted
    whole = sketch.summarise(rows[:300], np.array([0, 7, 7, 300])).sums
    singly = np.vstack([sketch.summarise(row[None], np.arange(2)).sums for row in rows[:300]])
    tested = slice(sketch.outer_offset)
    assert np.array_equal(whole[:, tested], np.array([singly[:7].sum(0), 0 * singly[0], singly[7:].sum(0)])[:, tested])


def test_a_stored_sketch_needs_no_pickle_and_gives_the_same_sums(fitted, tmp_path):
    sketch, rows = fitted
    np.savez(tmp_path / "sketch.npz", **stored.to_arrays(sketch))
    with np.load(tmp_path / "sketch.npz", allow_pickle=False) as file:
        arrays = dict(file)
    again, edges = stored.from_arrays(arrays), np.array([0, len(rows)])
    assert again.names == sketch.names == ("size", "gappy", "kind", "vector")
    assert np.array_equal(again.summarise(rows, edges).sums, sketch.summarise(rows, edges).sums)
    with pytest.raises(InputError, match="format 2"):
        stored.from_arrays(arrays | {"version": np.array(2)})


def test_what_the_pilot_never_saw_still_counts(fitted):
    sketch, rows = fitted
    x, y = rows[:650], rows[650:].copy()
    y[::10, 0], y[5::10, 2] = -999, 123_456_789
    x, y = (sketch.summarise(each, np.array([0, 650])) for each in (x, y))
    evidence = contrast_evidence(sketch.contrasts, x, y)
    findings = describe(sketch, x, y, evidence.adjusted, 0.001, labels={2: {123_456_789: "new"}})
    assert {each.columns: each.facts.get("typical") or each.facts["labels"] for each in findings} == {
        ("size",): -999,
        ("kind",): [["new", 0, 0.1]],
    }
    assert sketch.contrasts.share.sum() == pytest.approx(1)


def test_a_summary_of_16_columns_is_under_5_megabytes():
    rng = np.random.default_rng(1)
    with open_samples([np.rint(30 * rng.normal(size=(9000, 4)) @ rng.normal(size=(4, 16)))]) as sources:
        assert 128 * 8 * fit_sketch(take_pilots(sources, 8192), rng).features < 4e6  # the joint view has under 1
