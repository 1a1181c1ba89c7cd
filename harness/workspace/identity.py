"""What a forecast depends on besides the user's code: our own code, and libraries' versions."""

import functools
import hashlib
import importlib.metadata
import platform
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from harness import __version__

# What the built-ins compute with. Every method gets its histories through some of these.
LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "pandas", "scikit-learn", "statsmodels", "arch")
_PACKAGE = Path(__file__).parent.parent
_AFTER_FORECASTING = ("scoring", "stats", "report", "suites", "studies", "cli")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def own_code() -> str:
    """A hash of all our code that can shape a forecast."""
    found = hashlib.sha256()
    for file in sorted(_PACKAGE.rglob("*.py")):
        if file.relative_to(_PACKAGE).parts[0] not in _AFTER_FORECASTING:
            found.update(file.read_text(encoding="utf-8").encode())
    return found.hexdigest()[:16]


@functools.cache
def own_versions(libraries: tuple[str, ...] = LIBRARIES) -> dict[str, str]:
    found = {name: importlib.metadata.version(name) for name in libraries}
    return {"forecast-harness": __version__, "python": platform.python_version(), **found}


def built_in_code() -> str:
    return digest(own_code(), own_versions())


def versions_behind(modules: Iterable[str]) -> dict[str, str]:
    """Of the installed libraries that hold these top-level modules, and of all they require."""
    unknown = set(modules) - sys.stdlib_module_names - {"harness", "__main__", ""}
    waiting = [name for name in unknown if _distribution(name)]
    if unknown := unknown - set(waiting):  # this search is slow, and most names need none
        holders = importlib.metadata.packages_distributions()
        waiting += [holder for name in unknown for holder in holders.get(name, ())]
    found, seen = {}, {"forecast-harness"}
    while waiting:
        name = re.sub(r"[-_.]+", "-", waiting.pop()).lower()
        if name not in seen and (distribution := _distribution(name)):
            metadata = distribution.metadata
            found[name] = metadata["Version"]
            required = (r for r in metadata.get_all("Requires-Dist", ()) if "extra ==" not in r)
            waiting += [re.split(r"[^\w.-]", requirement)[0] for requirement in required]
        seen.add(name)
    return dict(sorted(found.items()))


def _distribution(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)
