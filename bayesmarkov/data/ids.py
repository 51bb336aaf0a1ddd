"""The columns that say which sequence a row belongs to."""

from collections import Counter
from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesmarkov.data.columns import Column, clean, factorize, is_text, recode
from bayesmarkov.data.labels import sort_labels, whole_numbers


def rank_ids(column: Column, name: Hashable) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among the sorted ids, -1 where missing, and those ids."""
    subject = f"sequence= column {name!r}"
    codes, distinct = factorize(column, subject)
    ordered = getattr(column, "ordered", False)
    if is_text(distinct):
        values = whole_numbers([clean(value) for value in distinct.tolist()])
        ids = list(dict.fromkeys(value for value in values if value is not None))
        if len(set(map(type, ids))) > 1:
            text, count = Counter(map(str, ids)).most_common(1)[0]
            if count > 1:
                raise ValueError(
                    f"{subject} holds {text} both as text and as a number. Convert it to one type."
                )
        ids = ids if ordered else sort_labels(ids)
        rank = {value: i for i, value in enumerate(ids)}
        table = [rank.get(value, -1) for value in values]
        return recode(codes, table), np.fromiter(ids, dtype=object, count=len(ids))
    names = distinct.to_numpy()
    if names.dtype.kind == "f" and np.array_equal(names, names.round()):
        if np.abs(names).max(initial=0) >= 2**53:
            raise ValueError(
                f"{subject} holds floats too large to tell ids apart. Read it as text or Int64."
            )
        names = names.astype(np.int64)
    order = np.arange(len(names)) if ordered else np.argsort(names)
    return recode(codes, np.argsort(order)), names[order]


def combine_ids(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Rank rows by several ranked id columns at once; the ids become tuples."""
    if len(parts) == 1:
        return parts[0]
    ranks = np.zeros(len(parts[0][0]), dtype=np.int64)
    for codes, names in parts:
        ranks, distinct = pd.factorize(ranks * len(names) + codes, sort=True)
    example = np.empty(len(distinct), dtype=np.int64)
    example[ranks] = np.arange(len(ranks))
    ids = zip(*(pd.Index(names[codes[example]]).tolist() for codes, names in parts), strict=True)
    return ranks, np.fromiter(ids, dtype=object, count=len(distinct))
