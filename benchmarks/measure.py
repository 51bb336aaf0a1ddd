"""Timing, and rows of the table."""

import logging
import multiprocessing
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def silence():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, budget=1.0):
    """The shortest of the runs that fit in `budget` seconds, after one that warms up."""
    times = [timed(call)[0], timed(call)[0]]
    while sum(times[1:]) < budget:
        times.append(timed(call)[0])
    return min(times)


def _with_peak_memory(function, arguments):
    silence()
    seconds, result = timed(lambda: function(*arguments))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) * 1024 / 1e9, result


def in_new_process(function, *arguments):
    """The call's seconds, the process's peak memory in GB (on Linux), and the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, function, arguments).result()


def least_ess(fit):
    """The smallest bulk ESS over all entries that vary."""
    return fit.summary(kind="diagnostics", round_to="none")["ess_bulk"].min()


def ess_by_chain(draws):
    """The same for a peer's (chains, draws, entries), added up over its chains.

    That spares the peer any label switching between them.
    """
    from arviz_stats.base import array_stats

    return sum(array_stats.ess(chain.T[:, None]) for chain in draws).min()


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if value >= size or unit == "ns":
            return f"{value / size:.3g} {unit}"


def row(job, ours, peer="", theirs="", ratio="", target=None):
    target = f"{target:.2g}x" if isinstance(target, int | float) else target or ""
    return f"| {job} | {ours} | {peer} | {theirs} | {ratio} | {target} |"


def time_row(job, ours, peers, target=None):
    """Our seconds against the fastest of `peers`, a dict of seconds by name."""
    peer = min(peers, key=peers.get)
    ratio = f"{peers[peer] / ours:.1f}x"
    return row(job, duration(ours), peer, duration(peers[peer]), ratio, target)


def cost_row(job, ours, peer, theirs, most=None, remark=""):
    """Our seconds as a multiple of the peer's, with the largest that is wanted."""
    cells = duration(ours) + remark, peer, duration(theirs), f"takes {ours / theirs:.2f}x"
    return row(job, *cells, most and f"at most {most}x")


def rate_row(job, ours, peer, theirs, target=None):
    """Each side is an ESS and its seconds."""
    ours, theirs = ours[0] / ours[1], theirs[0] / theirs[1]
    return row(
        job, f"{ours:,.0f} ESS/s", peer, f"{theirs:,.1f} ESS/s", f"{ours / theirs:.1f}x", target
    )
