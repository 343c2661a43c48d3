"""Installs Kermes in the subprocesses of `python -m kermes`, which puts this directory on `PYTHONPATH`."""

import contextlib
import importlib
import sys
from pathlib import Path

sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]

# The interpreter may have a module of this name too, which this one hides.
_this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)

# A subprocess may be another Python, which has no Kermes.
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module("kermes").install()
