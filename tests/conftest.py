import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_configure():
    """Under sudo, commands would run as its caller, who cannot enter root's temporary folders."""
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        os.environ.pop(name, None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("network") and os.geteuid() != 0:
        pytest.skip("an emulated network needs root: use sudo scripts/test")


@pytest.fixture(scope="session")
def public_data():
    """Other people's captures and tables, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no public data in {folder}")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the flowtruth command in a new process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "flowtruth", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run
