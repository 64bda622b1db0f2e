import numpy as np
import pytest
from scipy.spatial.distance import pdist

from fairhold.attacks.published.tuned import strongest
from fairhold.attacks.tools.miniature import SAMPLE, SHORT, miniature, serves, whole
from fairhold.methods import build_method
from fairhold.settings import Settings

RANDOM = np.random.default_rng(0)
SIZE = SHORT + 5000
HONEST = (RANDOM.normal(0.3, 1, (7, SIZE)) * RANDOM.standard_t(3, SIZE)).astype(np.float32)
ROWS = [*HONEST, HONEST.mean(axis=0), HONEST.std(axis=0)]


def test_distances_are_exact_and_inner_products_near():
    short, scales = miniature(ROWS, np.random.default_rng(1))
    assert short.shape[1] <= SAMPLE + len(ROWS)
    np.testing.assert_allclose(pdist(short), pdist(ROWS), rtol=1e-6)
    lengths = np.linalg.norm(short * scales, axis=1)
    np.testing.assert_allclose(lengths, np.linalg.norm(ROWS, axis=1), rtol=0.05)


@pytest.mark.parametrize("method", ["arc+nnm+trimmed-mean", "ndc+nnm+rfa", "multi-krum", "median"])
def test_the_strength_found_on_it_harms_as_much_as_that_found_on_whole_vectors(method):
    defend = build_method(Settings(method=method)).defend

    def harm_on(rows, scales):
        def harm(strength):
            sent = np.vstack([rows[:-2], *[rows[-2] - strength * rows[-1]] * 2])
            return np.linalg.norm(scales * (defend(sent, 2) - rows[-2]))

        return harm

    true, quick = harm_on(*whole(ROWS)), harm_on(*miniature(ROWS, np.random.default_rng(2)))
    assert true(strongest(quick)) >= 0.99 * true(strongest(true))


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_vectors_with_no_length_stand_for_themselves(value):
    assert miniature([np.full(SIZE, value)] * 3, RANDOM)[0].shape == (3, SIZE)


def test_a_rule_that_may_read_coordinates_together_gets_whole_vectors():
    assert serves("nnm+median")
    assert not serves("nnm+signguard")
    assert not serves("mine.py:rule")
