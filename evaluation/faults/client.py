"""The evaluation's handle on the client process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import psutil

from support.stack import armguard_mcp_command

CALL_S = 30.0


class Client:
    def __init__(self, stack):
        wrapper = armguard_mcp_command("connect", "--state-dir", stack.state_dir)
        program = Path(__file__).with_name("client_main.py")
        self._popen = subprocess.Popen(
            [sys.executable, "-P", program, wrapper.command, *wrapper.args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": str(program.parents[2])},
            text=True,
        )
        self.process = psutil.Process(self._popen.pid)
        self._replies = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def wrapper(self):
        (wrapper,) = self.process.children()
        return wrapper

    def start(self, tool, **arguments):
        """Return a future of the reply: whether it `failed`, and its `text`."""
        self._replies.append(reply := Future())
        self._send(json.dumps({"id": len(self._replies) - 1, "tool": tool, "arguments": arguments}))
        return reply

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result(CALL_S)

    def ok(self, tool, **arguments):
        reply = self.call(tool, **arguments)
        assert not reply["failed"], reply["text"]
        return json.loads(reply["text"])

    def reconnect(self):
        self._send("")

    def close(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for wrapper in self.process.children():
                wrapper.send_signal(signal.SIGKILL)
        self._popen.kill()
        self._reader.join()
        self._popen.communicate()

    def _send(self, line):
        print(line, file=self._popen.stdin, flush=True)

    def _read(self):
        for reply in map(json.loads, self._popen.stdout):
            self._replies[reply["id"]].set_result(reply)
