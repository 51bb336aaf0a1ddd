"""Fits in the settings that users bring: notebooks, pools, Ctrl-C, shared and read-only caches."""

import os
import shutil
import signal
import subprocess
import sys
import time

import nbclient
import nbformat
import pytest

from tests.usage.running import ROOT, output_of, run_script, start_script

pytestmark = pytest.mark.usage

DATA = """
import bayesmarkov as bm
known = bm.HiddenChain([[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]])
y = known.simulate(500, random_seed=1)["observations"].values
"""
MAIN_JOB = DATA + "fit = bm.HMM(2).fit(y, random_seed=1)\nprint(fit.check().verdict)\n"


def test_a_script_without_a_main_guard_runs_once_under_spawn(tmp_path):
    start = "import multiprocessing; multiprocessing.set_start_method('spawn'); print('start')"
    assert run_script(start + MAIN_JOB, tmp_path) == "start\nagree\n"


def test_batches_run_in_spawned_processes(tmp_path):
    batch = """
if __name__ == "__main__":
    import concurrent.futures, multiprocessing
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        frame = {"y": y, "half": [0] * 250 + [1] * 250}
        fits = bm.fit_groups(bm.HMM(2), frame, "half", value="y", executor=pool, random_seed=1)
    print(fits[1].smooth().shape)
"""
    assert run_script(DATA + batch, tmp_path) == "(250, 2)\n"


def test_a_notebook(tmp_path):
    cells = [nbformat.v4.new_code_cell(code) for code in (MAIN_JOB, "fit")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "Warning" not in str(notebook.cells[0].outputs)
    assert "Fit of a hidden Markov model" in notebook.cells[1].outputs[0].data["text/plain"]


@pytest.mark.parametrize("call", ["fit(y, draws=200_000)", "fit(np.tile(y, 20_000))"])
def test_ctrl_c_stops_a_fit_and_leaves_no_process(tmp_path, call):
    code = f"import numpy as np{DATA}bm.HMM(2).fit(y)\nprint(flush=True)\nbm.HMM(2).{call}"
    process = start_script(code, tmp_path)
    process.stdout.readline()
    time.sleep(4)
    os.killpg(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=20)[1]  # else it runs for minutes
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_limits_refuse_under_a_cap_on_memory_and_processor_time(tmp_path):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
import numpy as np
import bayesmarkov as bm
fit = bm.MarkovChain().fit("abab")
known = bm.HiddenChain(np.eye(2) * 0.8 + 0.1, np.eye(2))
for call in [
    lambda: bm.MarkovChain().fit(np.tile(np.arange(50_000), 3)),
    lambda: bm.MarkovChain().fit(np.tile(np.arange(10_000), 3)),
    lambda: bm.MarkovChain(states=range(10**9)),
    lambda: bm.MarkovChain(order=40).fit("abab" * 20),
    lambda: bm.MarkovChain().fit("abab", draws=10**10),
    lambda: bm.MarkovChain().fit({"y": [0, 1], "t": [0, 10**12]}, value="y", time="t", step=1),
    lambda: bm.HMM(10**6),
    lambda: bm.HMM(2).fit(np.tile(np.arange(50_000), 3)),
    lambda: bm.HMM(200).fit(np.tile(np.arange(5000), 3)),
    lambda: fit.forecast(10**9),
    lambda: fit.simulate(10**9),
    lambda: fit.sample_prior_predictive(10**9),
    lambda: known.simulate(5, draws=10**10),
    lambda: fit.transition.simulate(10**9),
]:
    try:
        call()
    except ValueError as error:
        print(error)
"""
    messages = run_script(code, tmp_path, OPENBLAS_NUM_THREADS="1").splitlines()
    assert len(messages) == 14
    assert all("limit" in message or "gaps" in message for message in messages), messages


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_cores_are_those_that_the_process_may_use(tmp_path):
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from bayesmarkov.sampling.settings import Settings
print(Settings().cores)
"""
    assert run_script(code, tmp_path) == "1\n"


def test_a_read_only_install_with_no_writable_home(tmp_path):
    # A file where a folder belongs makes it read-only, even for root.
    package, home, temporary = tmp_path / "bayesmarkov", tmp_path / "home", tmp_path / "temporary"
    shutil.copytree(ROOT / "bayesmarkov", package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    home.touch()
    temporary.mkdir()
    code = """
print(bm.TransitionMatrix([[0.9, 0.1], [0.3, 0.7]]).stationary().values)
fit.report("a.html"); fit.save("a.nc"); bm.load("a.nc").summary()
import pytensor
print(bm.__file__, oct(pytensor.config.base_compiledir.stat().st_mode & 0o777))
"""
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(home))
    printed = run_script(MAIN_JOB + code, tmp_path, **homes, TMPDIR=str(temporary))
    assert printed == f"agree\n[0.75 0.25]\n{package / '__init__.py'} 0o700\n"
    assert not list(temporary.glob("bayesmarkov*"))


def test_the_wheel_runs_twice_at_once_on_a_cold_cache_outside_the_checkout(tmp_path):
    def uv(*arguments):
        subprocess.run(["uv", "--quiet", *arguments], cwd=ROOT, check=True)

    python = tmp_path / "env" / "bin" / "python"
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--compile-bytecode", "--python", python, *tmp_path.glob("*.whl"))
    # A file where each __pycache__ belongs makes the install read-only, even for root.
    for folder in list(tmp_path.glob("env/lib/*/site-packages/bayesmarkov/**/__pycache__")):
        folder.rename(folder.with_name("moved"))
        folder.touch()
    code = MAIN_JOB + "fit.report('a.html'); fit.save('a.nc'); bm.load('a.nc'); print(bm.__file__)"
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home" / "cache")}
    folders = [tmp_path / name for name in ("home", "first", "second")]
    for folder in folders:
        folder.mkdir()
    for process in [start_script(code, folder, python, **home) for folder in folders[1:]]:
        assert output_of(process).startswith(f"agree\n{tmp_path / 'env'}")
