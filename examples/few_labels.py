"""Classify two moons from one labelled point each, and show where the answer is uncertain."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import bayesmarkov as bm

points, truth = make_moons(600, noise=0.12, random_state=0)
labelled = [points[:, 0].argmin(), points[:, 0].argmax()]
labels = np.full(len(points), -1)
labels[labelled] = truth[labelled]

classifier = bm.RandomWalkClassifier().fit(points, labels)
print(f"Accuracy from two labels: {(classifier.transduction_ == truth).mean():.1%}")

draws = classifier.sample(random_seed=1).posterior["probability"].sel({"class": 1})
low, high = draws.quantile([0.05, 0.95], ("chain", "draw"))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
panels = {
    "Probability of the lower moon": (classifier.label_distributions_[:, 1], "cividis"),
    "Width of its 90% interval": (high - low, "magma_r"),
}
for ax, (title, (values, colours)) in zip(axes, panels.items(), strict=True):
    figure.colorbar(ax.scatter(*points.T, c=values, s=14, cmap=colours))
    ax.scatter(*points[labelled].T, marker="*", s=260, c="white", edgecolors="black")
    ax.set(title=title, xticks=[], yticks=[], aspect="equal")
figure.savefig("few_labels.png")
