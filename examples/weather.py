"""Infer the weather from what a person does each day."""

import pandas as pd

import bayesmarkov as bm

weather = bm.TransitionMatrix([[0.8, 0.2], [0.4, 0.6]], states=["sun", "rain"])
habits = pd.DataFrame(
    [[0.1, 0.6, 0.3], [0.6, 0.1, 0.3]], index=["sun", "rain"], columns=["sleep", "run", "shop"]
)
known = bm.HiddenChain(weather, habits, initial="stationary")

week = ["run", "run", "shop", "sleep", None, "sleep", "run"]  # nothing is known of one day
best = known.viterbi(week)
table = {
    "activity": week,
    "p(rain | days so far)": known.filter(week).sel(state="rain").values,
    "p(rain | whole week)": known.smooth(week).sel(state="rain").values,
    "best path": best.values,
}
print(pd.DataFrame(table).round(2))
print(f"p(best path | activities) = {float(known.path_probability(best, week)):.3f}")
print(f"p(sun all week | activities) = {float(known.path_probability(['sun'] * 7, week)):.3f}")

# With three years of activities, and the weather noted on one day in ten, learn the habits too.
diary = known.simulate(1100, random_seed=1)
noted = [state if day % 10 == 0 else None for day, state in enumerate(diary["states"].values)]
fit = bm.HMM(["sun", "rain"]).fit(diary["observations"].values, known_state=noted, random_seed=1)
print(fit.summary(var_names=["transition", "emission"], kind="stats"))
print("p(rain | whole week), learned:", fit.smooth(week).sel(state="rain").values.round(2))
