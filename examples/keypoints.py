"""Recognise actions from simulated body keypoints, some of which are hidden from the camera."""

import numpy as np
import pandas as pd

import bayesmarkov as bm

poses = pd.DataFrame(  # heights in metres
    [[1.70, 0.85, 0.95, 0.50], [1.25, 0.65, 0.55, 0.50], [1.70, 1.75, 0.95, 0.50]],
    index=["stand", "sit", "wave"],
    columns=["head", "wrist", "hip", "knee"],
)
jitter = 0.15**2 * (0.6 * np.eye(4) + 0.4)  # the whole body sways together
person = bm.HiddenChain(
    0.94 * np.eye(3) + 0.02, bm.emissions.MvNormal(poses.to_numpy(), jitter), states=poses.index
)


def film(frames, seed):
    rng, drawn = np.random.default_rng(seed), person.simulate(frames, random_seed=seed)
    keypoints = pd.DataFrame(drawn["observations"].values, columns=poses.columns)
    keypoints["wrist"] = keypoints["wrist"].mask(rng.random(frames) < 0.1)
    return keypoints, pd.Series(drawn["states"].values)


keypoints, actions = film(600, seed=1)
keypoints["action"] = actions.where(actions.index % 25 == 0)  # a few frames carry a label
model = bm.HMM(poses.index, bm.emissions.MvNormal(shared="cov"), bm.Dirichlet(sticky=10))
fit = model.fit(keypoints, value=list(poses.columns), known_state="action", random_seed=1)
print(fit.idata.posterior["mu"].mean(("chain", "draw")).to_pandas().round(2))

keypoints, actions = film(400, seed=2)
live = fit.filter(keypoints, draws=200).idxmax("state")
print(f"On a new film, live: {(live.values == actions).mean():.1%} right")
print(f"With hindsight: {(fit.viterbi(keypoints, draws=200).values == actions).mean():.1%} right")
