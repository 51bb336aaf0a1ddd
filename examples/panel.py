"""A simulated employment panel: do covariates, or differences between people, explain the moves?"""

import numpy as np
import pandas as pd

import bayesmarkov as bm

rng, states = np.random.default_rng(1), ["jobless", "working"]
people = pd.DataFrame(
    {
        "person": range(300),
        "age": rng.uniform(20, 60, 300),
        "degree": rng.choice(["no", "yes"], 300),
    }
)
panel = people.merge(pd.DataFrame({"quarter": range(12)}), how="cross")
# Log odds against staying, for the terms Intercept, age and degree[T.yes].
log_odds = [[[0, 0, 0], [1.0, -0.05, 0.8]], [[-2.0, 0, -0.7], [0, 0, 0]]]
truth = bm.HiddenChain(
    bm.transitions.Logit("age + degree", log_odds), np.eye(2), [0.3, 0.7], states
)
columns = {"value": "status", "sequence": "person", "time": "quarter"}
panel["status"] = truth.simulate(data=panel, random_seed=1, **columns)["states"].values

priors = {
    "one matrix": bm.Dirichlet(),
    "a matrix each": bm.transitions.Hierarchical(by="person"),
    "covariates": bm.transitions.Logit("age + degree"),
}
fits = {name: bm.MarkovChain(x).fit(panel, random_seed=1, **columns) for name, x in priors.items()}
print(bm.compare(fits)[["elpd", "elpd_diff", "dse", "kind"]].round(1))

fit = fits["covariates"]
finding_work = {"from_state": "jobless", "to_state": "working"}
print(
    bm.quantiles(fit.idata.posterior["transition_coefficients"].sel(finding_work, drop=True)).round(
        3
    )
)
profiles = fit.transition_at({"age": [25, 55], "degree": ["yes", "no"]})
print("Long-run share of time in work, at 25 with a degree and at 55 without")
print(bm.quantiles(profiles.stationary().sel(state="working", drop=True)).round(2))
fit.plot.covariate("age", from_state="jobless", degree="no").figure.savefig("panel.png")
