"""A hidden Markov likelihood inside your own PyMC model: two regimes over a shared trend."""

import arviz as az
import numpy as np
import pymc as pm

import bayesmarkov as bm

truth = bm.HiddenChain([[0.95, 0.05], [0.1, 0.9]], bm.emissions.StudentT(5, [0, 4], 1))
drawn = truth.simulate(300, random_seed=1)
time = np.linspace(-1, 1, 300)
y = drawn["observations"].values + 1.5 * time
y[100:110] = np.nan

coords = dict.fromkeys(["state", "from_state", "to_state"], ("calm", "busy")) | {"time": time}
with pm.Model(coords=coords) as model:
    rows = pm.Dirichlet("transition", 1 + 8 * np.eye(2), dims=("from_state", "to_state"))
    level = pm.Normal("level", 2, 4, dims="state")
    slope = pm.Normal("slope", 0, 2)
    emission = pm.StudentT.dist(5, mu=level + slope * time[:, None])
    bm.HiddenMarkov("y", rows, [0.5, 0.5], emission, observed=y, dims="time")
    idata = bm.relabel(pm.sample(random_seed=1), by="level")

print(az.summary(idata))
states = bm.hidden_states(model, idata, random_seed=1)
print(f"Regimes recovered: {((states['viterbi'] == 'busy') == drawn['states']).mean():.1%}")
