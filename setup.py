"""Compile the kernels while the package is built, so that the first command does not have to.

The result is numba's cache, in `harness/kernels/prebuilt`. `harness/kernels/jit.py` reads it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

KERNELS = Path("harness/kernels")

# Importing a module compiles its kernels. Each argument is an import statement.
RUN_IN_PARALLEL = """
import sys
from concurrent.futures import ProcessPoolExecutor

sys.path.insert(0, "")
with ProcessPoolExecutor() as pool:
    jobs = [pool.submit(exec, statement, {}) for statement in sys.argv[1:]]
for job in jobs:
    job.result()
"""


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        root = Path() if self.editable_mode else Path(self.build_lib)
        prebuilt = root / KERNELS / "prebuilt"
        try:
            with tempfile.TemporaryDirectory() as cache:
                self.compile_kernels(cache)
                shutil.rmtree(prebuilt, ignore_errors=True)
                ignore = shutil.ignore_patterns("*.lock", "writable")
                shutil.copytree(Path(cache, "kernels"), prebuilt, ignore=ignore)
        except OSError as error:
            shutil.rmtree(prebuilt, ignore_errors=True)
            self.warn(f"The kernels will be compiled on first use instead: {error}")

    def compile_kernels(self, cache: str) -> None:
        """Compile into `cache`. If one module fails, the others are still kept."""
        # A debugging setting such as NUMBA_OPT=0 must not outlast the build.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("NUMBA_") or name.startswith("NUMBA_CPU_")
        }
        environment["HARNESS_CACHE"] = cache
        command = [sys.executable, "-c", RUN_IN_PARALLEL, *import_statements()]
        if subprocess.run(command, env=environment).returncode:
            self.warn("Some kernels failed to compile. They will be compiled on first use instead.")


def import_statements() -> Iterator[str]:
    """Yield one statement for each module or subpackage of the kernels.

    The largest come first, so that the processes finish at about the same time.
    """
    groups = [[file] for file in KERNELS.glob("*.py")]
    groups += [sorted(folder.rglob("*.py")) for folder in KERNELS.glob("*/")]
    groups.sort(key=lambda files: sum(file.stat().st_size for file in files), reverse=True)
    for files in filter(None, groups):
        names = (".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files)
        yield f"import {', '.join(names)}"


setup(cmdclass={"build_py": BuildWithKernels})
