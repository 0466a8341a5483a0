"""A blocking client of the simulator's control socket."""

import json
import socket
import time


class SimError(Exception):
    """The simulator refused a request."""


class SimClient:
    """Connects for each request, so there is nothing to close. It waits for a simulator that is still starting."""

    def __init__(self, socket_path, timeout_s=20.0):
        self._path = str(socket_path)
        self._timeout_s = timeout_s

    def send(self, op, **fields):
        with self._connect() as connection, connection.makefile("rb") as lines:
            connection.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
            answer = json.loads(lines.readline())
        if "error" in answer:
            raise SimError(answer["error"])
        return answer

    def wait_for(self, condition, op="state", timeout_s=10.0, **fields):
        """Repeat a request until its answer meets the condition, and return that answer."""
        deadline_s = time.monotonic() + timeout_s
        while not condition(answer := self.send(op, **fields)):
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"after {timeout_s} s the simulator's {op} is still {answer}")
            time.sleep(0.005)
        return answer

    def _connect(self):
        deadline_s = time.monotonic() + self._timeout_s
        while True:
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(self._timeout_s)
            try:
                connection.connect(self._path)
                return connection
            except (FileNotFoundError, ConnectionRefusedError):
                connection.close()
                if time.monotonic() > deadline_s:
                    raise
                time.sleep(0.02)
