"""Keeps tests and evaluations away from the user's files, from a real robot and from each other."""

import contextlib
import os
import platform
import random
import socket
import sys
import tempfile
from unittest import mock

# Where ROS should be present, its absence must fail the tests that need it.
ROS_EXPECTED = (sys.platform, platform.machine()) == ("linux", "x86_64") or "ROS_DISTRO" in os.environ

USERS_DOMAIN = os.environ.get("ROS_DOMAIN_ID")
DOMAINS = range(1, 101)  # 0 is everyone's default; higher ones reach into Linux's ephemeral ports
WAYS_OFF_LOOPBACK = (
    "CYCLONEDDS_URI",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
)


def _claim(domain):
    """Return a socket that holds the domain until it is closed, or None if the domain is in use."""
    first_port = 7400 + 250 * domain  # DDS's own numbering; it uses only UDP, so the TCP port serves as a lock
    lock = socket.socket()
    try:
        lock.bind(("127.0.0.1", first_port))
        with socket.socket(type=socket.SOCK_DGRAM) as first_participant:
            first_participant.bind(("127.0.0.1", first_port + 10))
    except OSError:
        lock.close()
        return None
    return lock


@contextlib.contextmanager
def reserved_domain():
    """Yield a DDS domain id that no other run holds, with ROS_DOMAIN_ID set to it and discovery on loopback."""
    # Not the seeded generator: a repeated order would hand the next test a domain whose nodes are still leaving.
    for domain in random.SystemRandom().sample(DOMAINS, len(DOMAINS)):
        if str(domain) != USERS_DOMAIN and (lock := _claim(domain)):
            with (
                lock,
                mock.patch.dict(os.environ, ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST"),
            ):
                for name in WAYS_OFF_LOOPBACK:
                    os.environ.pop(name, None)
                yield domain
            return
    raise RuntimeError("every DDS domain is in use")


@contextlib.contextmanager
def temporary_home():
    """Yield an empty folder that stands for HOME, the state folder and ROS's logs."""
    # Under /tmp, not TMPDIR: a Unix socket's path may have only about 100 bytes.
    with (
        tempfile.TemporaryDirectory(prefix="ag", dir="/tmp", ignore_cleanup_errors=True) as home,
        mock.patch.dict(
            os.environ,
            HOME=home,
            XDG_STATE_HOME=f"{home}/.local/state",
            ROS_HOME=f"{home}/.ros",
            ROS_LOG_DIR=f"{home}/.ros/log",
        ),
    ):
        yield home
