import numpy as np
import pytest
from scipy import stats

from streamtu.analyses.monitor.thresholds import Noise
from streamtu.analyses.monitor.windows import LENGTHS, STRIDES, History, slide


def test_each_window_is_measured_as_defined_and_only_when_due():
    rng = np.random.default_rng(0)
    sums, centre, amplitudes = rng.integers(-1000, 1000, (150, 70)), rng.normal(size=70), rng.random(70)
    history, _, _ = slide(History.empty(70), sums[:37], centre, amplitudes)
    history, distances, anchored = slide(history, sums[37:], centre, amplitudes, (20, sums[:20].sum(0)))

    def distance(start, stop):
        return np.square(amplitudes * (sums[start:stop].mean(0) - centre)).sum()

    for stop, found in enumerate(distances, 38):
        windows = zip(LENGTHS[: len(found)], STRIDES, strict=False)
        wanted = [distance(stop - n, stop) if n <= stop and stop % stride == 0 else np.nan for n, stride in windows]
        np.testing.assert_allclose(found, wanted, rtol=1e-12)
    np.testing.assert_allclose(anchored, [distance(20, stop) for stop in range(38, 151)], rtol=1e-12)
    for age, total in history.cuts().items():
        assert (total == sums[: 150 - age].sum(0)).all()


@pytest.mark.parametrize("block_rows", [1, 16, 1000])
def test_the_chances_of_all_looks_add_up_to_alpha(block_rows, monkeypatch):
    monkeypatch.setattr(Noise, "limits", lambda self, rows, surprise, caution: np.exp(-surprise))
    chances = Noise.fit(np.eye(2), 100, np.eye(2), jump=1.0).lifetime_limits(block_rows, 0.05)
    looks = np.outer(2.0 ** np.arange(len(chances)), 1 / STRIDES)
    assert np.sum(chances * looks) == pytest.approx(0.05)


def test_a_long_window_has_the_chi_square_limit():
    rows = np.random.default_rng(0).normal(0, 0.1, (4000, 300))  # of the same trace, and with no heavy direction
    noise = Noise.fit(np.eye(3), 10**9, rows, jump=1.0)
    limit = noise.limits(np.array([10**6]), np.array([10.0]))[0] / (1e-6 + 1e-9)
    assert limit == pytest.approx(stats.chi2.isf(np.exp(-10), 3), rel=0.02)  # the saddlepoint's and the grid's error


@pytest.mark.parametrize("length", [8, 100])
def test_a_short_window_allows_for_the_binomial_count_of_a_rare_value(length):
    rows = (np.arange(4000) % 500 == 0).astype(float)[:, None]
    noise = Noise.fit(np.array([[rows.var(), 0], [0, 0]]), 4000, rows, jump=1.0)
    count = stats.binom.isf(np.exp(-15), length, 0.002)
    assert noise.limits(np.array([length]), np.array([15.0]))[0] >= (count / length - 0.002) ** 2
