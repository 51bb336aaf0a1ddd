"""Disease progression in continuous time: irregular visits, and exactly known dates of death."""

import numpy as np
import pandas as pd

import bayesmarkov as bm

states = ["well", "ill", "dead"]
truth = np.array([[0, 0.20, 0.04], [0.10, 0, 0.35], [0, 0, 0]])  # per year
rng, visits = np.random.default_rng(1), []
for patient in range(400):  # simulated patients, seen about once a year for ten years
    state, now, dates = 0, 0.0, np.append(0, rng.uniform(0.5, 1.5, 9).cumsum())
    while state != 2 and now < dates[-1]:
        until = now + rng.exponential(1 / truth[state].sum())
        visits += [(patient, date, states[state]) for date in dates if now <= date < until]
        state, now = rng.choice(3, p=truth[state] / truth[state].sum()), until
    if state == 2 and now < dates[-1]:
        visits.append((patient, now, "dead"))
visits = pd.DataFrame(visits, columns=["patient", "years", "state"])

model = bm.MarkovChain(bm.transitions.Rates(allowed=truth > 0, exact=["dead"]), states)
fit = model.fit(visits, value="state", sequence="patient", time="years", random_seed=1)
print(fit.diagnose(), fit.check(), sep="\n")

alive = ["well", "ill"]
results = {
    "Rates per year": fit.rates.rates.sel(from_state=alive),
    "Mean stay, in years": fit.rates.sojourn_time().sel(state=alive),
    "Where a well patient is after five years": fit.rates.transition(5).propagate("well"),
    "Life expectancy, in years": fit.rates.absorption_time().sel(from_state=alive),
}
for title, draws in results.items():
    print(f"\n{title}\n{bm.quantiles(draws).round(2)}")
