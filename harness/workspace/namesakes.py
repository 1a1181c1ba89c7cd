"""Looking for a user's method that has a built-in's name, without importing every submission."""

import re
from pathlib import Path

from harness.contract.registry import METHODS

SUBMISSIONS = Path("submissions")


def in_script(name: str) -> bool:
    """Whether the running script or notebook has registered one."""
    function = name in METHODS.defined and METHODS.defined[name].function
    return getattr(function, "__module__", None) == "__main__"


def likely_files(name: str) -> list[Path]:
    defines = re.compile(rf"""(def|class)\s+{name}\b|name\s*=\s*["']{name}["']""".encode())
    files = filter(Path.is_file, sorted(SUBMISSIONS.glob("[!_.]*.py")))
    found = [path for path in files if defines.search(path.read_bytes())]
    return [*found, *SUBMISSIONS.glob(f"{name}.toml")]


def may_exist(name: str) -> bool:
    return in_script(name) or bool(likely_files(name))
