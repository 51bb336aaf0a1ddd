from .hierarchical import Hierarchical as Hierarchical
from .logit import Logit as Logit
from .rates import Rates as Rates
from .reversible import Reversible as Reversible
