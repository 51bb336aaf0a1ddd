import importlib
import logging
import pkgutil
import sys
import warnings

from . import groups

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)

print("| job | bayesmarkov | peer | peer's figure | ratio | target |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(groups.__path__)]:
    for row in importlib.import_module(f"{groups.__name__}.{name}").run():
        print(row, flush=True)
