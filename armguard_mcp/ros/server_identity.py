"""Tells one run of a service's server from the next, by the ROS graph."""

import contextlib
from collections import deque

from rclpy.node import Node

# A new DDS participant announces itself six times in its first half second, and running ones answer at once. The rest
# is for a busy host. A server that turns up later is still used from then on.
DISCOVERY_S = 2.0
_RUNS_REMEMBERED = 64


class ServerIdentity:
    """A killed server stays in the graph beside its successor for some 20 s, so only an arrival counts as a restart."""

    def __init__(self, node: Node, service: str) -> None:
        self._node = node
        self._service = service
        self._seen: deque[str] = deque(maxlen=_RUNS_REMEMBERED)

    def current(self) -> str | None:
        """Name the server that arrived last, or return None if none has been seen."""
        self._seen.extend(sorted((self._reply_writers() or self._offering_nodes()).difference(self._seen)))
        return self._seen[-1] if self._seen else None

    def _reply_writers(self) -> set[str]:
        """On DDS a server answers on a topic of this name. Its writer's GID is discovered with the service itself."""
        writers = self._node.get_publishers_info_by_topic(f"rr{self._service}Reply", no_mangle=True)
        return {bytes(writer.endpoint_gid).hex() for writer in writers}

    def _offering_nodes(self) -> set[str]:
        """For middleware other than DDS. move_group serves its scene from a node that it names anew in each run."""
        node, names = self._node, set()
        if node.count_services(self._service) and not self._reply_writers():
            for name, namespace in node.get_node_names_and_namespaces():
                with contextlib.suppress(RuntimeError):  # the node has just left
                    if self._service in dict(node.get_service_names_and_types_by_node(name, namespace)):
                        names.add(f"{namespace.rstrip('/')}/{name}")
        return names
