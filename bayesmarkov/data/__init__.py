"""User data to codes and offsets: sequences concatenated in step order, with gaps kept."""

from bayesmarkov.data.counts import read_counts
from bayesmarkov.data.labels import MAX_LABELS, Coded, check_labels
from bayesmarkov.data.reader import read
from bayesmarkov.data.sequences import VALUE, Sequences

__all__ = ["MAX_LABELS", "VALUE", "Coded", "Sequences", "check_labels", "read", "read_counts"]
