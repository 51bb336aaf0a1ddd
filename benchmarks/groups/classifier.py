"""The random-walk classifier: accuracy over ten random choices of labels, and time."""

import graphlearning as gl
import numpy as np
from sklearn import datasets
from sklearn.semi_supervised import LabelPropagation, LabelSpreading

import bayesmarkov as bm

from ..measure import best_time, in_new_process, row, time_row, timed


def few_labels(y, per_class, seed):
    rng, partial = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        partial[rng.choice(np.flatnonzero(y == label), per_class, replace=False)] = label
    return partial


def graph(X):
    return gl.weightmatrix.knn(X, 10, knn_data=gl.weightmatrix.knnsearch(X, 11, method="kdtree"))


def by_graphlearning(method, weights, partial):
    labelled = np.flatnonzero(partial >= 0)
    return method(weights).fit_predict(labelled, partial[labelled])


def accuracy(name, X, y):
    weights = graph(X)
    methods = {
        "ours": lambda p: bm.RandomWalkClassifier().fit(X, p).transduction_,
        "LabelPropagation": lambda p: LabelPropagation("knn").fit(X, p).transduction_,
        "LabelSpreading": lambda p: LabelSpreading("knn").fit(X, p).transduction_,
        "Laplace learning": lambda p: by_graphlearning(gl.ssl.laplace, weights, p),
        "Poisson learning": lambda p: by_graphlearning(gl.ssl.poisson, weights, p),
    }
    for per_class in (1, 5):
        choices = [few_labels(y, per_class, seed) for seed in range(10)]
        scores = {
            label: np.mean([(method(p) == y)[p < 0].mean() for p in choices])
            for label, method in methods.items()
        }
        ours, peer = scores.pop("ours"), max(scores, key=scores.get)
        job = f"accuracy on {name}, {per_class} labelled a class"
        yield row(
            job, f"{ours:.3f}", peer, f"{scores[peer]:.3f}", f"{ours - scores[peer]:+.3f}", None
        )


def speed(name, X, y, target=None):
    partial = few_labels(y, 5, 0)
    ours = best_time(lambda: bm.RandomWalkClassifier().fit(X, partial))
    peer = timed(lambda: LabelPropagation("knn", n_jobs=-1).fit(X, partial))[0]
    return time_row(f"classify {name}", ours, {"LabelPropagation": peer}, target)


def million_moons():
    X, y = datasets.make_moons(1_000_000, noise=0.1, random_state=0)
    return (bm.RandomWalkClassifier().fit(X, few_labels(y, 5, 0)).transduction_ == y).mean()


def run():
    # The defaults were chosen on digits, noisier moons and blobs. The rest played no part.
    for name in ("digits", "iris", "wine", "breast_cancer"):
        yield from accuracy(name, *getattr(datasets, f"load_{name}")(return_X_y=True))
    yield from accuracy(
        "circles", *datasets.make_circles(1500, noise=0.1, factor=0.5, random_state=0)
    )
    clusters = datasets.make_classification(
        2000, n_informative=8, n_classes=4, n_clusters_per_class=1, class_sep=2, random_state=0
    )
    yield from accuracy("make_classification", *clusters)
    yield speed(
        "100,000 two-moons points", *datasets.make_moons(100_000, noise=0.1, random_state=0), 5
    )
    blobs = datasets.make_blobs(30_000, 50, centers=10, cluster_std=10, random_state=0)
    yield speed("30,000 points in 50 dimensions, 10 classes", *blobs)
    seconds, gigabytes, score = in_new_process(million_moons)
    figure = f"{seconds:.0f} s, {gigabytes:.1f} GB, accuracy {score:.3f}"
    yield row("classify 1,000,000 two-moons points", figure, "", "", "", None)
