"""The sampler keywords of `fit`."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self, TypedDict

import numpy as np

from ..data.limits import whole_number
from ..kernels.threads import usable_cores


class SamplerKeywords(TypedDict, total=False):
    """How to sample, with PyMC's names.

    Parameters
    ----------
    draws, chains : int
        Draws kept from each chain, and the number of chains.
    tune : int
        Steps of each chain that adapt the sampler and are thrown away.
    method : {"auto", "nuts"}
        "auto" draws exactly where the posterior is conjugate. On long data it tries independence
        Metropolis, and keeps those chains if they mix. Otherwise it runs NUTS.
    random_seed : int or Generator, optional
        The same seed gives the same draws, whatever the number of cores.
    cores : int, optional
        Chains that run at once; by default one for each processor that the process may use.
    target_accept : float, optional
        By default 0.8, and the chains run again at 0.95 if they diverge.
    max_treedepth : int
        A draw takes at most ``2 ** max_treedepth`` gradients.
    progressbar : bool
        Whether work that lasts more than a moment shows its progress.
    """

    draws: int
    chains: int
    tune: int
    method: Literal["auto", "nuts"]
    random_seed: int | np.random.Generator | None
    cores: int | None
    target_accept: float | None
    max_treedepth: int
    progressbar: bool


@dataclass(frozen=True)
class Settings:
    """`SamplerKeywords`, checked and with their defaults."""

    draws: int = 1000
    chains: int = 4
    tune: int = 400
    method: Literal["auto", "nuts"] = "auto"
    random_seed: int | np.random.Generator | None = None
    cores: int | None = None
    target_accept: float | None = None
    max_treedepth: int = 10
    progressbar: bool = True

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        names = [field.name for field in fields(cls)]
        if "lengths" in keywords:
            raise ValueError("fit has no lengths=. Pass np.split(X, np.cumsum(lengths)[:-1]).")
        if unknown := [name for name in keywords if name not in names]:
            raise ValueError(
                f"fit has no keyword {unknown[0]}=. Its sampler takes {', '.join(names)}. For "
                "PyMC's other options, call pm.sample(model=model.build(data), ...)."
            )
        return cls(**keywords)

    def __post_init__(self) -> None:
        if self.method not in ("auto", "nuts"):
            raise ValueError(f"method must be 'auto' or 'nuts', not {self.method!r}.")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept}.")
        if self.cores is None:
            object.__setattr__(self, "cores", usable_cores())
        if self.random_seed is None or isinstance(self.random_seed, np.random.Generator):
            # A plain number is kept, so that any fit can be repeated.
            seed = np.random.default_rng(self.random_seed).integers(2**63)
            object.__setattr__(self, "random_seed", seed)
        for name in ("draws", "chains", "tune", "cores", "max_treedepth", "random_seed"):
            least = 0 if name == "random_seed" else 1
            object.__setattr__(self, name, whole_number(getattr(self, name), name, least))
