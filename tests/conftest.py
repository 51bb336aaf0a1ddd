import os

import matplotlib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

os.environ["PYTENSOR_FLAGS"] = "cxx="  # or the Python backend would compile C for inner graphs
matplotlib.use("Agg")
threadpool_limits(1, user_api="blas")  # the test processes already fill the cores


@pytest.fixture
def rng():
    return np.random.default_rng(0)
