"""The forms that a matrix can come in, and what is said about the wrong ones."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesmarkov import TransitionMatrix

P = np.array([[0.5, 0.25, 0.25], [0.125, 0.0, 0.875], [0.75, 0.25, 0.0]])
NAMES = ("sun", "fog", "rain")
FRAME = pd.DataFrame(P, list(NAMES), list(NAMES))
ARRAY = xr.DataArray(P, {"from_state": list(NAMES), "to_state": list(NAMES)})
REPEATS = sparse.coo_array((np.tile(P.ravel() / 2, 2), np.tile(np.divmod(range(9), 3), 2)))
PLAIN = [P, P.tolist(), np.asfortranarray(P), P.astype("f4"), pd.DataFrame(P), xr.DataArray(P)]
PLAIN += [REPEATS, sparse.csr_matrix(P), sparse.csc_array(P), sparse.lil_array(P)]
LABELLED = [FRAME, FRAME.iloc[:, ::-1], FRAME.reset_index(drop=True), FRAME.convert_dtypes()]
LABELLED += [ARRAY, ARRAY.T, ARRAY[:, ::-1], FRAME.to_dict("index"), TransitionMatrix(FRAME)]
LABELLED += [{name: dict(row[row > 0]) for name, row in FRAME.iterrows()}]
LABELLED += [TransitionMatrix(sparse.csr_array(P), NAMES)]


@pytest.mark.parametrize(
    ("given", "states"), [(x, (0, 1, 2)) for x in PLAIN] + [(x, NAMES) for x in LABELLED]
)
def test_forms(given, states):
    chain = TransitionMatrix(given)
    assert chain.states == states
    assert_array_equal(chain, P)
    assert_array_equal(chain.to_sparse().toarray(), P)
    assert_array_equal(pickle.loads(pickle.dumps(chain)), P)
    assert "3 states" in repr(chain)


@pytest.mark.parametrize("given", [*LABELLED, ARRAY.expand_dims(draw=1)])
def test_states_reorder_a_labelled_matrix(given):
    assert_array_equal(np.squeeze(TransitionMatrix(given, NAMES[::-1]).probabilities), np.flip(P))
    with pytest.raises(ValueError, match=r"rain|shape"):
        TransitionMatrix(given, ["sun", "fog", "snow"])


def test_a_csv_header_of_numbers_is_matched_to_the_index():
    frame = pd.read_csv(io.StringIO("from,2,1\n1,0.1,0.9\n2,0.8,0.2"), index_col=0)
    assert TransitionMatrix(frame).states == (1, 2)
    assert_array_equal(TransitionMatrix(frame), [[0.9, 0.1], [0.2, 0.8]])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[0.5, 0.5], [0.333, 0.666]], "Row 'b'.*0.999.*rounding.*normalize=True"),
        ([[9, 1], [2, 5]], "counts.*normalize=True"),
        ([[90, 10], [33.3, 66.6]], "percentages.*normalize=True"),
        ([[0.9, 0.5], [0.1, 0.5]], "column-stochastic.*transpose"),
        ([[0.9, 0.5], [0.3, 0.5]], "Row 'a'.*weights"),
        ([[0.5, 0.5], [0, 0]], "Row 'b'.*1 on its diagonal"),
        ([[0, 0], [0, 0]], "Row 'a'.*1 on its diagonal"),
        ([[0.5, 0.5], [np.nan, 1]], "nan at row 'b', column 'a'"),
        ([[0.5, np.inf], [0, 1]], "inf at row 'a', column 'b'"),
        ([[1.1, -0.1], [0, 1]], "-0.1 at row 'a', column 'b'"),
        ([[-1, 1], [2, -2]], "rates"),
        ([[0.5, 0.5j], [0, 1]], "complex"),
        ([[0.5, 0.5, 0], [0, 0, 1]], "square"),
        (np.eye(3), "2 labels for 3 rows"),
    ],
)
def test_wrong_numbers_are_diagnosed(form, given, message):
    with pytest.raises(ValueError, match=message):
        TransitionMatrix(form(given), ["a", "b"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *((x, "square") for x in (1.0, None, [], [0.5, 0.5], FRAME.reset_index())),
        (np.empty((0, 2, 2)), "shape"),
        ([[1], [0.5, 0.5]], "equal length"),
        ([["a", "b"], ["b", "a"]], "numbers"),
        ({"a": [1.0]}, "origin: "),
        ({"a": {"b": 1}}, "Row 'b'.*1 on its diagonal"),
        (FRAME.rename(columns={"fog": "mist"}), "mist"),
        (FRAME.convert_dtypes().mask(FRAME == 0), "nan at row 'fog', column 'fog'"),
    ],
)
def test_wrong_shapes_are_diagnosed(given, message):
    with pytest.raises(ValueError, match=message):
        TransitionMatrix(given)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, xr.DataArray])
@pytest.mark.parametrize("scale", [1.0, 80.0, 0.999])
def test_nothing_is_shared_with_inputs_or_results(form, scale):
    given = form(P * scale)
    before = pickle.dumps(given)
    chain = TransitionMatrix(given, normalize=True)
    law = chain.stationary().values.copy()
    assert pickle.dumps(given) == before
    given *= 2
    for result in (chain.stationary().values, chain.power(1).values, chain.to_sparse().data):
        result *= 2
    with pytest.raises(ValueError, match="read-only"):
        chain.probabilities.values[0, 0] = 1
    assert_allclose(chain, P, rtol=1e-15)
    assert_array_equal(chain.stationary(), law)
