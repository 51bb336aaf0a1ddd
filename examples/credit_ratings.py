"""Credit ratings as an absorbing chain: default risk, with posterior intervals."""

import pandas as pd

import bayesmarkov as bm

# Illustrative counts of one-year moves, made up for this example. Rows are this year's rating.
ratings = ["A", "BBB", "BB", "B", "CCC", "default"]
counts = pd.DataFrame(
    [
        [912, 71, 6, 1, 0, 0],
        [48, 803, 52, 9, 1, 2],
        [2, 37, 441, 49, 6, 5],
        [0, 2, 29, 338, 24, 19],
        [0, 0, 1, 9, 38, 17],
        [0, 0, 0, 0, 0, 0],
    ],
    index=ratings,
    columns=ratings,
)

prior = bm.Dirichlet(0.1, absorbing=["default"])
chain = bm.MarkovChain(prior, states=ratings).fit_counts(counts, random_seed=1).transition
rated = chain.transient_states

# No A was seen to default within a year, yet its interval is not just zero.
for years in (1, 5, 10):
    risk = chain.power(years).sel(from_state=rated, to_state="default")
    print(f"Chance of default by the end of year {years}, in percent")
    print(bm.quantiles(100 * risk).round(2), end="\n\n")

print("Expected years to default")
print(bm.quantiles(chain.absorption_time().sel(from_state=rated)).round(1), end="\n\n")

print("Chance of reaching A before default")
print(bm.quantiles(chain.committor("default", "A").sel(from_state=rated[1:])).round(2))
