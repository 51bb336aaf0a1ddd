import os
import re
import shutil
import subprocess
from html import unescape

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import bayesmarkov as bm
from bayesmarkov import emissions as e
from tests.oracles import unsampled

LABELS = ["<script>document.title='ran'</script>", "$x$", "晴天", r"$\frac$", "</svg><b>"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    states = np.random.default_rng(0).choice(LABELS, 300)
    bm.MarkovChain().fit(pd.Series(states, name="<i>"), random_seed=1).report(path)
    return path


def test_the_verdict_comes_first_and_nothing_is_fetched(page):
    html = page.read_text(encoding="utf-8")
    assert html.index("independent solver agrees") < html.index("Model and priors")
    assert "<script" not in html
    assert not re.findall(r"""(?:src|href)=["'](?!#|data:)""", html)


@pytest.mark.browser
def test_labels_stay_text_in_a_browser(page, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    dom = subprocess.run(
        [*command, page.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    assert "<title>Fit of a Markov chain" in dom
    assert not re.search("<script|<b>|<i>", dom)
    drawn = {unescape(x) for x in re.findall(r">([^<>]+)</text>", dom)}
    assert set(LABELS[1:]) <= drawn
    assert all(f"stationary[{label}]" in unescape(dom) for label in LABELS)


def test_a_bad_fit_says_so_first(tmp_path):
    bm.MarkovChain().fit([0, 0, 1, 1] * 50, random_seed=1).report(tmp_path / "report.html")
    assert "misses features" in (tmp_path / "report.html").read_text().split("<h2>")[0]
    with pytest.raises(ValueError, match="nowhere"):
        bm.MarkovChain().fit([0, 1]).report(tmp_path / "nowhere" / "report.html")


@pytest.mark.parametrize("n_states", [2, 30])
def test_plots_take_axes_and_keep_each_states_colour(rng, n_states):
    frame = pd.DataFrame(
        {"y": rng.normal(size=200), "c": rng.choice(LABELS[:2], 200), "x": rng.random(200)}
    )
    emission = {"y": e.Normal(), "c": e.Categorical()}
    plot = unsampled(bm.HMM(n_states, emission), frame, 10).plot
    ax = plt.subplots()[1]
    assert plot.stationary(ax=ax) is ax
    bars = [to_hex(bar.get_facecolor()) for bar in ax.patches]
    assert len(set(bars)) == n_states
    assert [to_hex(x.get_facecolor()[0]) for x in plot.states().collections] == bars
    assert [to_hex(x.get_color()) for x in plot.densities().lines[:-1]] == bars
    assert [to_hex(x.get_facecolor()) for x in plot.diagram().patches[:n_states]] == bars
    logit = unsampled(bm.HMM(2, emission, bm.transitions.Logit("x")), frame, 10).plot
    for ax in (
        plot.transition(),
        plot.emission("c"),
        plot.densities("c"),
        plot.forecast(3),
        plot.forecast(3, column="c"),
        plot.residuals(),
        logit.covariate("x"),
    ):
        ax.figure.canvas.draw()
        assert ax.has_data()
    plt.close("all")
