import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayesmarkov.reference import count_mle, count_transitions, dirichlet_moments


def test_moves_span_neither_gaps_nor_sequences():
    counts = count_transitions([[0, 1, -1, 2, 2], [], [1], [0, 1]], 3)
    assert_array_equal(counts, [[0, 2, 0], [0, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("bad", [[0, 2], [0, -2], [0.5, 1], [[0, 1]]])
def test_bad_codes_name_the_sequence(bad):
    with pytest.raises(ValueError, match=r"sequences\[1\]"):
        count_transitions([[0], bad], 2)


def test_mle_of_the_alofi_rainfall():
    # Avery & Henderson (1999)
    mle = count_mle([[362, 126, 60], [136, 90, 68], [50, 79, 124]])
    assert_allclose(mle[0], [0.6605839, 0.2299270, 0.1094891], rtol=0, atol=5e-8)


def test_mle_refuses_empty_rows_and_negative_counts():
    with pytest.raises(ValueError, match="row 1"):
        count_mle([[1, 1], [0, 0]])
    with pytest.raises(ValueError, match="non-negative"):
        count_mle([[1, -1], [1, 1]])


def test_moments_with_two_one_and_no_free_entries():
    fixed = [[0.5, 0, 0], [0.25, 0, 0], [0, 0, 1]]
    mean, sd = dirichlet_moments([[0, 4, 2], [0, 3, 0], [0, 0, 0]], fixed)
    assert_allclose(mean, [[1 / 2, 1 / 3, 1 / 6], [0.25, 0.75, 0], [0, 0, 1]])
    assert_allclose(sd, stats.beta(4, 2).std() / 2 * np.array([[0, 1, 1], [0] * 3, [0] * 3]))
