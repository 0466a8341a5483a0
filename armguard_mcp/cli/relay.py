"""Copies bytes between this process's stdio and a socket. It needs only the standard library."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future

_CHUNK_BYTES = 1 << 16
_LAST_INPUT_S = 0.2
_REPLY_S = 2.0


class Relay:
    """Takes over stdin and stdout. Anything else that the process prints goes to stderr from then on.

    Args:
        early_reply: May answer the client's first line before there is a connection. The server is still given that
            line, and its own reply is dropped.
    """

    def __init__(self, early_reply: Callable[[bytes], bytes | None] = lambda _line: None) -> None:
        self._early_reply = early_reply
        self._connection: Future[socket.socket] = Future()
        self._stdout = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.input_ended = False
        #: Done once the other end has closed and all that it sent is written.
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._dropping_line = False
        self._dropped_line = threading.Event()
        self._input = threading.Thread(target=self._copy_input, name="stdin", daemon=True)
        self._input.start()

    def connect(self, connection: socket.socket) -> None:
        """Begin to copy. Until now the client's messages have waited."""
        self._connection.set_result(connection)
        threading.Thread(target=self._copy_output, name="stdout", daemon=True).start()

    def _copy_input(self) -> None:
        # A stop may be among these bytes. Where it is allowed, they pass at the gateway's real-time priority.
        with contextlib.suppress(OSError, AttributeError):
            os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
        with contextlib.suppress(OSError):
            self._copy_opening()
            while data := os.read(0, _CHUNK_BYTES):
                self._connection.result().sendall(data)
            self.input_ended = True
        self._shut(socket.SHUT_WR)

    def _copy_opening(self) -> None:
        opening = b""
        while b"\n" not in opening and len(opening) < _CHUNK_BYTES and (data := os.read(0, _CHUNK_BYTES)):
            opening += data
        line, newline, rest = opening.partition(b"\n")
        if newline and (reply := self._early_reply(line)):
            with contextlib.suppress(OSError, ValueError):  # a client that has gone may have left a stop in the pipe
                self._write(reply)
            self._dropping_line = True
            self._connection.result().sendall(line + newline)
            self._dropped_line.wait(_REPLY_S)  # so that the first reply is surely the one to this line
            opening = rest
        self._connection.result().sendall(opening)

    def _copy_output(self) -> None:
        try:
            with self._stdout:
                while data := self._connection.result().recv(_CHUNK_BYTES):
                    if self._dropping_line:
                        _, newline, data = data.partition(b"\n")
                        if newline:
                            self._dropping_line = False
                            self._dropped_line.set()
                    self._write(data)
        except OSError:
            self._input.join(_LAST_INPUT_S)  # a client that has gone may have left a stop in the pipe
        self._shut(socket.SHUT_RDWR)
        self.ended.set_result(None)

    def _write(self, data: bytes) -> None:
        self._stdout.write(data)
        self._stdout.flush()

    def _shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self._connection.result().shutdown(how)
