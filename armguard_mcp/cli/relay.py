"""Copies bytes between this process's stdio and a socket. It needs only the standard library."""

import contextlib
import os
import socket
import threading
from concurrent.futures import Future

_CHUNK_BYTES = 1 << 16
_LAST_INPUT_S = 0.2


class Relay:
    """Takes over stdin and stdout. Anything else that the process prints goes to stderr from then on."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._stdout = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.input_ended = False
        #: Done once the other end has closed and all that it sent is written.
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._input = threading.Thread(target=self._copy_input, name="stdin", daemon=True)
        self._input.start()
        threading.Thread(target=self._copy_output, name="stdout", daemon=True).start()

    def _copy_input(self) -> None:
        # A stop may be among these bytes. Where it is allowed, they pass at the gateway's real-time priority.
        with contextlib.suppress(OSError, AttributeError):
            os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
        with contextlib.suppress(OSError):
            while data := os.read(0, _CHUNK_BYTES):
                self._connection.sendall(data)
            self.input_ended = True
        self._shut(socket.SHUT_WR)

    def _copy_output(self) -> None:
        try:
            with self._stdout:
                while data := self._connection.recv(_CHUNK_BYTES):
                    self._stdout.write(data)
                    self._stdout.flush()
        except OSError:
            self._input.join(_LAST_INPUT_S)  # a client that has gone may have left a stop in the pipe
        self._shut(socket.SHUT_RDWR)
        self.ended.set_result(None)

    def _shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(how)
