"""What every test gets: a home folder and a DDS domain of the run's own, and a note of what was left out."""

import contextlib
import logging
import os
from importlib.util import find_spec

import pytest

from support.isolation import ROS_EXPECTED, reserved_domain, temporary_home

LEFT_OUT = {}
if not ROS_EXPECTED and not find_spec("rclpy"):
    LEFT_OUT["ros"] = LEFT_OUT["field"] = "rclpy has wheels only for Linux x86-64"
if not find_spec("launch_pytest"):
    LEFT_OUT["launch"] = "launch_pytest is not installed"
collect_ignore = list(LEFT_OUT)


def pytest_configure(config):
    isolation = contextlib.ExitStack()
    config.add_cleanup(isolation.close)
    isolation.enter_context(temporary_home())
    isolation.enter_context(reserved_domain())
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_terminal_summary(terminalreporter):
    for folder, reason in LEFT_OUT.items():
        terminalreporter.write_line(f"Left out test/{folder}/: {reason}. colcon test runs it.", yellow=True)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def caplog(caplog, monkeypatch):
    """Once ROS's launch is imported, new loggers no longer propagate to pytest's handler."""
    for name in [*logging.root.manager.loggerDict]:
        if name.startswith("armguard_mcp"):
            monkeypatch.setattr(logging.getLogger(name), "propagate", True)
    return caplog


@pytest.fixture
def ros_domain():
    """A DDS domain for this test alone. A fixture of wider scope enters `reserved_domain()` itself."""
    with reserved_domain() as domain:
        yield domain
