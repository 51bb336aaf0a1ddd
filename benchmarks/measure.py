"""Timing, and rows of the table."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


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
    seconds, result = timed(lambda: function(*arguments))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[1]) * 1024 / 1e9, result


def in_new_process(function, *arguments):
    """The call's seconds, the process's peak memory in GB (on Linux), and the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, function, arguments).result()


def least_ess(posterior, names):
    import arviz as az

    ess = az.ess(posterior, var_names=names)
    return min(float(ess[name].min()) for name in names)


def _seconds(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size or unit == "µs":
            return f"{value / size:.3g} {unit}"


def row(job, ours, peer, theirs, ratio, target):
    return f"| {job} | {ours} | {peer} | {theirs} | {ratio} | {f'{target}x' if target else ''} |"


def time_row(job, ours, peers, target=None):
    """Our seconds against the fastest of `peers`, a dict of seconds by name."""
    peer = min(peers, key=peers.get)
    ratio = f"{peers[peer] / ours:.1f}x"
    return row(job, _seconds(ours), peer, _seconds(peers[peer]), ratio, target)


def rate_row(job, ours, peer, theirs, target=None):
    return row(
        job, f"{ours:,.0f} ESS/s", peer, f"{theirs:,.1f} ESS/s", f"{ours / theirs:.1f}x", target
    )
