from . import emissions as emissions
from . import reference as reference
from .analysis.matrix import TransitionMatrix as TransitionMatrix
from .inference.diagnosis import SamplingWarning as SamplingWarning
from .models.chain import MarkovChain as MarkovChain
from .models.hmm import HMM as HMM
from .priors.dirichlet import Dirichlet as Dirichlet
from .results.fit import Fit as Fit
