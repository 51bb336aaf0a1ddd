"""Whole fits of the other transition models, in a new process with a warm disk cache."""

import bayesmarkov as bm

from ..fits import warm_in_new_process
from ..jobs import CAV_ALLOWED, published, with_covariate
from ..measure import in_new_process, rate_row, time_row
from ..peers import scan, stan


def run():
    visits = published("cav")
    model = bm.MarkovChain(bm.transitions.Rates(CAV_ALLOWED, exact=[4]))
    ours = warm_in_new_process(model, visits, value="state", sequence="PTNUM", time="years")
    yield rate_row("cav, exact death", ours, "Stan matrix_exp", stan.sample_cav(visits), 10)

    frame = with_covariate()
    model = bm.HMM(3, bm.emissions.Normal(), bm.transitions.Logit("x"))
    ours = warm_in_new_process(model, frame, value="y")
    in_new_process(scan.sample, "covariate", frame, 4)
    theirs = in_new_process(scan.sample, "covariate", frame)[2]
    yield rate_row("Normal HMM with a covariate, 2,000 steps", ours, "scaled scan", theirs, 15)

    keywords = {"value": "state", "sequence": "id", "time": "t", "method": "nuts"}
    for name in ("holson", "mvad"):
        ours, pooled = (
            warm_in_new_process(bm.MarkovChain(prior), published(name), **keywords)[1]
            for prior in (bm.transitions.Hierarchical("id"), bm.Dirichlet())
        )
        yield time_row(
            f"{name}, a matrix a subject", ours, {"our pooled NUTS fit": pooled}, "about 1x"
        )
