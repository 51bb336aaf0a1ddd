import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import sparse

import bayesmarkov as bm

Q = np.array([[-1.0, 1.0], [2.0, -2.0]])
FRAME = pd.DataFrame(Q, list("ab"), list("ab"))
FORMS = {
    "list": [[-1, 1], [2, -2]],
    "zero diagonal": [[0, 1], [2, 0]],
    "blank diagonal": FRAME.where(FRAME > 0),
    "float32": Q.astype(np.float32),
    "frame": FRAME.iloc[::-1],
    "dict": {"b": {"a": 2}, "a": {"b": 1}},
    "DataArray": xr.DataArray(FRAME.T, dims=("to_state", "from_state")),
    "sparse": sparse.csr_array(Q),
    "RateMatrix": bm.RateMatrix(Q),
    "labelled RateMatrix": bm.RateMatrix(Q[::-1, ::-1], "ba"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_closed_form_answers(form):
    chain = bm.RateMatrix(FORMS[form], states=["a", "b"])
    assert chain.states == ("a", "b")
    assert_allclose(chain.rates, Q)
    moved = chain.transition([0.5, 2]).probabilities.sel(from_state="a", to_state="b")
    assert_allclose(moved, [0.258957, 0.332507], atol=1e-6)
    assert_allclose(chain.stationary(), [2 / 3, 1 / 3])
    assert_allclose(chain.sojourn_time(), [1, 0.5])
    assert_allclose(chain.mean_passage_time("a"), [0, 0.5])


def test_leading_axes_are_draws():
    times = bm.RateMatrix(np.arange(1, 7).reshape(2, 3, 1, 1) * Q).sojourn_time()
    assert times.dims == ("chain", "draw", "state")
    assert_allclose(times.sel(state=0), 1 / np.arange(1, 7).reshape(2, 3))


def test_absorbing_states_need_no_row():
    chain = bm.RateMatrix({"well": {"ill": 1, "dead": 1}, "ill": {"dead": 4}})
    assert_allclose(chain.absorption_time().sel(from_state=["well", "ill"]), [0.625, 0.25])
    assert_allclose(bm.RateMatrix([[0]]).transition(1).probabilities, [[1]])


def test_normalize_resets_the_diagonal_and_the_input_is_left_alone():
    rounded = np.array([[-0.99, 1], [2, -2.01]])
    assert_allclose(bm.RateMatrix(rounded, normalize=True).rates, Q)
    assert rounded[0, 0] == -0.99


def test_without_labels_it_suits_any_states():
    assert bm.TransitionMatrix(bm.RateMatrix(Q).transition(1), "xy").states == ("x", "y")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[0.9, 0.1], [0.3, 0.7]], "looks like a transition matrix"),
        (bm.TransitionMatrix(np.eye(2)), "holds probabilities"),
        (-Q, "holds 1 at row 0, column 0"),
        ([[0, -1], [2, 0]], "holds -1 at row 0, column 1"),
        ([[0, np.nan], [2, 0]], "holds nan"),
        ([[0, np.inf], [2, 0]], "holds inf"),
        (Q.T, "transpose"),
        ([[-1, 1], [2, 0]], "Row 1 .* sums to 2"),
        (np.array([[-0.99, 1], [2, -2]]) * 1e-12, "Row 0 .*normalize=True"),
        ([[0, 1, 2]], "rate matrix must be square"),
        (Q + 0j, "rate matrix holds complex"),
    ],
)
def test_what_is_not_a_rate_matrix_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        bm.RateMatrix(given)


def test_it_serves_wherever_known_rates_are_wanted():
    rates = bm.RateMatrix([[-1, 1], [2, -2]], states=["up", "down"])
    data, columns = {"y": [0, 1], "t": [0, 0.5]}, {"value": "y", "time": "t"}
    for transition in (rates, bm.transitions.Rates(rates=rates)):
        known = bm.HiddenChain(transition, np.eye(2), [1, 0])
        assert known.states == ("up", "down")
        assert np.exp(float(known.log_likelihood(data, **columns))) == pytest.approx(0.258957, 2e-6)
