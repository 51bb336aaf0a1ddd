"""Calm and turbulent regimes in Google's daily returns, 2004 to 2008, and a forecast."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.cbook import get_sample_data

import bayesmarkov as bm

prices = pd.DataFrame(get_sample_data("goog.npz")["price_data"])  # ships with matplotlib
prices["return"] = 100 * np.log(prices["adj_close"]).diff()

# With one mean for all, states come out by increasing spread.
model = bm.HMM(2, bm.emissions.StudentT(shared=("mu", "nu")), bm.Dirichlet(sticky=10))
fit = model.fit(prices, value="return", random_seed=1)
print(fit.summary(var_names=["mu", "sigma", "nu", "transition"]), fit.check(), sep="\n")

ahead = fit.forecast(60, random_seed=1).swap_dims(step="horizon").sel(horizon=[1, 20, 60])
print("Chance of each regime", ahead["probability"].to_pandas().round(2), sep="\n")
print(
    "Return in percent",
    bm.quantiles(ahead["observations"].reset_coords(drop=True)).round(1),
    sep="\n",
)

figure, (top, bottom) = plt.subplots(2, figsize=(9, 6), layout="constrained")
fit.plot.states(ax=top)
fit.plot.forecast(60, ax=bottom, random_seed=1)
figure.savefig("regimes.png")
