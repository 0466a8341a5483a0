"""What a process has opened for DDS, as the kernel tells it."""

import contextlib
import os
import socket
import sys
from pathlib import Path


def uses_shared_memory(pid):
    return "/dev/shm/fastrtps" in Path(f"/proc/{pid}/maps").read_text()


def listens_on(pid):
    """Return the address and port of each UDP socket of a process that is on one of DDS's well-known ports."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.add(str(descriptor.readlink()))
    rows = [line.split() for line in Path(f"/proc/{pid}/net/udp").read_text().splitlines()[1:]]
    bound = [row[1].split(":") for row in rows if f"socket:[{row[9]}]" in held]
    found = {(socket.inet_ntoa(int(host, 16).to_bytes(4, sys.byteorder)), int(port, 16)) for host, port in bound}
    return {(host, port) for host, port in found if 0 <= port - multicast_port() < 250}


def multicast_port():
    return 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"])
