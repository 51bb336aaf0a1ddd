"""Coverage when the fit takes the data-scaled default priors, which did not produce the truth.

Nothing makes it exactly 90%, so this reports and does not test:
``python -m tests.calibration.default_priors``.
"""

from dataclasses import replace

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t

from .kinds import KINDS, chain, hidden

DEFAULTS = [
    ("Normal HMM", "", hidden(e.Normal())),
    ("Gamma HMM", "", hidden(e.Gamma())),
    ("Poisson HMM", "", hidden(e.Poisson())),
    ("Logit", "", chain(t.Logit("x"))),
    ("Rates", "", chain(t.Rates())),
    ("Normal HMM", ", and flat transitions", bm.HMM(2, e.Normal())),
    ("Gamma HMM", ", and flat transitions", bm.HMM(2, e.Gamma())),
    ("Poisson HMM", ", and flat transitions", bm.HMM(2, e.Poisson())),
]

if __name__ == "__main__":
    for name, remark, model in DEFAULTS:
        print(
            replace(KINDS[name], replications=100).calibrated(name + remark, model).row, flush=True
        )
