"""Keeps Fast DDS off shared memory, through which any process on the host could hold up those that stop the arm.

Sender and receiver take turns at a lock there. A receiver that is killed or frozen in its turn blocks its senders for
seconds, and one that merely leaves can put them to sleep for 333 ms, while they check the health of its port.
"""

import atexit
import os
import re
import tempfile
from html import escape
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from armguard_mcp.paths import share_folder

PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
TRANSPORTS = "FASTDDS_BUILTIN_TRANSPORTS"


def avoid_shared_memory() -> None:
    """Have this process use UDP alone, within the discovery range that the user chose. The user's own profile stands.

    Call it as a program begins: Fast DDS reads its profile only once in a process.
    """
    if "fastrtps" not in get_rmw_implementation_identifier():
        return
    if not _has_own_profile():
        if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
            del os.environ["ROS_LOCALHOST_ONLY"]  # it overrides the range, and voids the static peers
            _discover_on_localhost([])
        elif os.environ.get(RANGE) == "LOCALHOST":
            _discover_on_localhost([*filter(None, os.environ.get("ROS_STATIC_PEERS", "").split(";"))])
        else:
            os.environ[PROFILE] = str(share_folder() / "config" / "fastdds.xml")
    os.environ.setdefault(TRANSPORTS, "UDPv4")
    # A discovery server tells a plain client only of its own topics, and the doctor and the graph tool need them all.
    os.environ.setdefault("ROS_SUPER_CLIENT", "TRUE")


def _has_own_profile() -> bool:
    named = os.environ.get(PROFILE) or os.environ.get("FASTDDS_DEFAULT_PROFILES_FILE")
    return bool(named) or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()


def _discover_on_localhost(static_peers: list[str]) -> None:
    """For LOCALHOST, rmw_fastrtps adds shared memory whatever a profile says. So the profile takes over its job."""
    profile = share_folder() / "config" / "fastdds_localhost.xml"
    if static_peers or os.environ.get("ROS_DISCOVERY_SERVER"):
        profile = _reaching_other_hosts(profile, static_peers)
    # Should the profile not load, NONE leaves the process with no transport, where the default would join the subnet.
    os.environ.update({PROFILE: str(profile), RANGE: "SYSTEM_DEFAULT", TRANSPORTS: "NONE"})


def _reaching_other_hosts(profile: Path, static_peers: list[str]) -> Path:
    """Return a copy of the profile that is not bound to loopback, and also looks for these hosts."""
    peers = "".join(f"<locator><udpv4><address>{escape(peer)}</address></udpv4></locator>" for peer in static_peers)
    text = re.sub("<interfaceWhiteList>.*</interfaceWhiteList>", "", profile.read_text(), flags=re.DOTALL)
    with tempfile.NamedTemporaryFile("w", prefix="armguard-fastdds-", suffix=".xml", delete=False) as copy:
        copy.write(text.replace("</initialPeersList>", f"{peers}</initialPeersList>"))
    path = Path(copy.name)
    atexit.register(path.unlink, missing_ok=True)
    return path
