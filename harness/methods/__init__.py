"""The forecasters, a file per family. Every file here is imported, which registers its methods."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
