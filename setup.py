"""Has pip build cordon's programs into the Python package. pyproject.toml has all else."""

import os
import subprocess
import sys
import sysconfig

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

try:
    from setuptools.command.bdist_wheel import bdist_wheel
except ImportError:  # before setuptools 70.1
    from wheel.bdist_wheel import bdist_wheel

ADVICE = ("cordon's programs could not be built. `scripts/install-packages build wheel`, in a "
          "checkout, installs what that needs. These are those packages:")


class WithPrograms(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # a checkout's package finds the checkout's build
            return

        # pip has no terminal for sudo to ask on, so only root gets missing packages installed.
        if os.geteuid() == 0:
            subprocess.run(["scripts/install-packages", "build", "wheel"], check=False)

        folder = os.path.abspath(os.path.join(self.build_lib, "cordon", "programs"))
        make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", "wheel-programs",
                f"WHEEL_FOLDER={folder}", f"PYTHON={sys.executable}"]
        try:
            subprocess.run(make, check=True)
        except (OSError, subprocess.CalledProcessError):
            print(ADVICE, file=sys.stderr, flush=True)
            subprocess.run(["scripts/install-packages", "--list", "build", "wheel"], check=False)
            sys.exit(1)


class ForAnyPython(bdist_wheel):  # type: ignore[misc]
    """The programs tie the wheel to a kind of machine, and to no version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", sysconfig.get_platform().replace("-", "_")


class NotPure(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


setup(distclass=NotPure, cmdclass={"build_py": WithPrograms, "bdist_wheel": ForAnyPython})
