import importlib
import pkgutil
import sys

from . import groups
from .measure import silence

silence()
for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(groups.__path__)]:
    print(f"\n## {name.capitalize()}\n")
    print("| job | bayesmarkov | peer | peer's figure | ratio | target |\n" + "|---" * 6 + "|")
    for row in importlib.import_module(f"{groups.__name__}.{name}").run():
        print(row, flush=True)
