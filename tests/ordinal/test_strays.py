import numpy as np
import pytest

from ordinal import strays

REAL = {
    "log-uniform counts": lambda random, n: (10 ** random.uniform(0, 4, n)).round(),
    "pareto counts": lambda random, n: np.floor(1 + random.pareto(1, n)),
    "milder pareto counts": lambda random, n: np.floor(random.pareto(2, n)),
    "prices": lambda random, n: random.lognormal(12, 1.5, n),
    "mostly zeros": lambda random, n: (random.random(n) > 0.7) * (1000 ** random.random(n)).round(),
    "nearly all zeros": lambda random, n: (random.random(n) > 0.95) * (1000 ** random.random(n)).round(),
    "steering": lambda random, n: (random.random(n) > 0.54) * 0.1 * random.standard_t(2, n),
    "lone grade": lambda random, n: np.append(random.integers(3, size=n), 4),
    "rounded bell": lambda random, n: random.normal(2, 1, n).round(),
    "second population": lambda random, n: np.append(random.random(n), random.normal(100, 5, 4 + n // 30)),
}


def grades(random, count):
    return random.integers(5, size=count)


def ages(random, count):
    return random.gamma(4, 8, count).clip(1, 100).round()


@pytest.mark.parametrize("draw", REAL.values(), ids=REAL)
@pytest.mark.parametrize("count", [50, 1000])
def test_real_tails_are_kept(draw, count):
    random = np.random.default_rng(0)
    assert sum(strays(draw(random, count)).any() for _ in range(200)) <= 1


@pytest.mark.parametrize(
    ("draw", "count", "codes"),
    [
        (grades, 50, [999]),
        (grades, 500, [999]),
        (grades, 500, [44]),
        (grades, 500, [-1]),
        (grades, 500, [-1, 99, 999]),
        (grades, 500, [-999] * 10 + [999] * 10),
        (ages, 150, [9999]),
        (ages, 500, [999, 999, 999, 9999]),
    ],
)
@pytest.mark.parametrize("unit", [1, 0.001])
def test_codes_and_typos_are_found(draw, count, codes, unit):
    random = np.random.default_rng(0)
    for _ in range(20):
        mask = strays(unit * np.append(codes, draw(random, count)))
        assert np.flatnonzero(mask).tolist() == list(range(len(codes)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("targets", [[], [3], [3] * 50, [0] * 50 + [1], [1, 2, 1000] * 20, [[0, 1], [2, 999]]])
def test_nothing_is_a_stray_without_evidence(targets):
    assert np.array_equal(strays(targets), np.zeros(np.shape(targets), dtype=bool))
