"""Coverage when the fit takes the data-scaled default priors, which did not produce the truth.

Nothing makes it exactly 90%, so this reports and does not test:
``python -m tests.calibration.default_priors``.
"""

import sys
from dataclasses import replace

import bayesmarkov as bm
from bayesmarkov import emissions as e
from bayesmarkov import transitions as t

from .kinds import KINDS, chain

DEFAULTS = {
    "Normal HMM": bm.HMM(2, e.Normal()),
    "Gamma HMM": bm.HMM(2, e.Gamma()),
    "Poisson HMM": bm.HMM(2, e.Poisson()),
    "Logit": chain(t.Logit("x")),
    "Rates": chain(t.Rates()),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or DEFAULTS:
        print(replace(KINDS[name], replications=100).calibrated(name, DEFAULTS[name]).row)
