"""Vowels and consonants in English: as Markov counted them, and as a hidden model finds them."""

import re
from pydoc_data.topics import topics

import matplotlib.pyplot as plt

import bayesmarkov as bm

# Real text that comes with Python: a chapter of its language reference.
letters = re.sub("[^a-z]+", "_", topics["objects"].lower())[:3000]

kinds = ["vowel" if letter in "aeiou" else "consonant" for letter in letters.replace("_", "")]
chain = bm.MarkovChain().fit(kinds, random_seed=1)
print(chain.summary(), chain.diagnose(), chain.check(), sep="\n", end="\n\n")

# Two hidden states, told nothing about vowels.
hidden = bm.HMM(2).fit(letters, random_seed=1)
print(hidden.summary(var_names=["transition", "stationary"]))
print(hidden.diagnose(), hidden.check(), sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.5), width_ratios=(1, 3))
vowels = chain.transition.stationary().sel(state="vowel")
left.hist(vowels.values.ravel(), bins=40, density=True)
left.set(title="Long-run share of vowels", ylabel="posterior density")

emission = hidden.idata.posterior["emission"]
for state in hidden.states:
    low, middle, high = emission.sel(state=state).quantile([0.05, 0.5, 0.95], ("chain", "draw"))
    errors = (middle - low, high - middle)
    right.errorbar(emission.symbol.values, middle, errors, fmt="o", label=f"state {state}")
right.set(title="What each hidden state emits (90% intervals)", ylabel="probability")
right.legend()
figure.tight_layout()
figure.savefig("quickstart.png")
hidden.report("quickstart.html")
print("\nSaved quickstart.png and quickstart.html")
