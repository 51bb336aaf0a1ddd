"""Scripts in new processes, as users run them."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start_script(code, folder, python=sys.executable, **environment):
    path = Path(folder, "script.py")
    path.write_text(code, "utf-8")
    inherited = {name: x for name, x in os.environ.items() if name != "PYTENSOR_FLAGS"}
    return subprocess.Popen(
        [python, path],
        cwd=folder,
        env=inherited | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    )


def output_of(process):
    """What a script printed, if it succeeded without a warning."""
    printed, errors = process.communicate(timeout=1200)
    assert process.returncode == 0, errors
    assert "Warning" not in errors, errors
    return printed


def run_script(*arguments, **keywords):
    return output_of(start_script(*arguments, **keywords))
