"""`armguard watch`: an operator at a terminal."""

import contextlib
import json
import os
import re
import select
import signal
import socket
import sys
import termios
import time
from collections.abc import Iterator
from typing import Any

from armguard_mcp.console.commands import UNCONFIRMED, describe_status, harmless_lines
from armguard_mcp.console.desk import Desk
from armguard_mcp.errors import ArmguardError
from armguard_mcp.text import one_line

#: A request takes a yes only after the keyboard has been quiet for this long since it was shown.
QUIET_S = 1.0
SILENT_S = 2.0
TICK_S = 0.25
HELP = (
    "Space, Esc or `stop`: e-stop. `yes` or `no`: answer the request shown. `withdraw`: take back unused approvals. "
    "`end-job`: end the approved job. Ctrl-C: leave."
)

_LONGEST_WORD = 20
# What arrows and function keys send. It starts with Esc, and is no stop.
_KEY_SEQUENCE = re.compile(rb"\x1b(\[[0-?]*[@-~]|O[@-~])")
_NUMBER = re.compile(r"-?[\d.]+")


def watch(desk: Desk, operator: str) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ArmguardError("watch needs a terminal, since a human must read each request and type the answer")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _single_keys(sys.stdin.fileno()), contextlib.suppress(KeyboardInterrupt, EOFError):
        _Watch(desk, one_line(operator, 80)).run()
    print("\nDetached.")
    return 0


@contextlib.contextmanager
def _single_keys(terminal: int) -> Iterator[None]:
    """Take keys as they come. Ctrl-S and Ctrl-Z are switched off, since either would disable the stop key."""
    before, mode = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    mode[0] &= ~termios.IXON
    mode[3] &= ~(termios.ICANON | termios.ECHO)
    mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
    mode[6][termios.VSUSP] = os.fpathconf(terminal, "PC_VDISABLE")
    termios.tcsetattr(terminal, termios.TCSANOW, mode)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


class _Watch:
    def __init__(self, desk: Desk, operator: str) -> None:
        self._desk = desk
        self._operator = operator
        self._stream: socket.socket | None = None
        self._unread = b""
        self._heard_s = time.monotonic()
        self._state: object = None
        self._shown: dict[str, Any] | None = None
        self._answered: str | None = None
        self._unused: list[str] = []
        self._listening = False
        self._quiet_since_s = 0.0
        self._word = ""
        self._word_is_for: str | None = None

    def run(self) -> None:
        self._say(f"Watching {self._desk.state_dir} as {self._operator}.\n{HELP}")
        while True:
            if self._stream is None:
                self._stream, self._unread, self._heard_s = self._desk.attach(), b"", time.monotonic()
            if self._stream is None:
                self._lose("NOT ATTACHED: no guard is running. Waiting for one.")
            ready = select.select([sys.stdin, *filter(None, [self._stream])], [], [], TICK_S)[0]
            if sys.stdin in ready:
                self._type(os.read(sys.stdin.fileno(), 4096))
            elif self._shown and not self._listening and time.monotonic() > self._quiet_since_s + QUIET_S:
                self._listening = True
                self._say("")
            if self._stream and self._stream in ready:
                self._receive(self._stream)
            elif not ready and self._stream and time.monotonic() > self._heard_s + SILENT_S:
                self._lose("THE GUARD IS SILENT. What is shown above may be out of date. Use the hardware stop.")

    def _receive(self, stream: socket.socket) -> None:
        try:
            received = stream.recv(1 << 20)
        except ConnectionError:
            received = b""
        if not received:
            stream.close()
            self._stream = None
            return
        *lines, self._unread = (self._unread + received).split(b"\n")
        self._heard_s = time.monotonic()
        if lines:
            self._show(json.loads(lines[-1]))

    def _show(self, live: dict[str, Any]) -> None:
        # An age or a distance in a message changes all the time, and is no news.
        changing = {name: live["safety"][name] for name in ("problems", "outside_envelope", "overload", "not_watched")}
        self._unused = [approval["challenge_id"] for approval in live["unused_approvals"]]
        state = (
            live["safety"]
            | dict.fromkeys([*changing, "job", "last_violation", "last_violation_at", "uncommanded_motion_at"]),
            live["job"] and live["job"] | {"left_s": None},
            _NUMBER.sub("", str([changing, live["scene"]])),
            [live[name] for name in ("last_result", "controller", "hand")],
            self._unused,
        )
        if state != self._state:
            self._state = state
            barred = (
                "" if live["operator_may_answer"] else "\n  The policy's approval.channels leaves out the operator."
            )
            self._say(f"[{time.strftime('%H:%M:%SZ', time.gmtime())}] {describe_status(self._desk, live)}{barred}")
        prompts = {prompt["challenge_id"]: prompt for prompt in live["prompts"] if live["operator_may_answer"]}
        prompts.pop(self._answered, None)
        if self._shown and self._shown["challenge_id"] not in prompts:
            number, self._shown = self._shown["number"], None
            self._say(f"Request {number} is no longer open.")
        if prompts and not self._shown:
            self._shown = prompt = next(iter(prompts.values()))
            self._listening = False
            self._say(f"\a\n===== Request {prompt['number']} =====\n{harmless_lines(prompt['text'])}")
            self._quiet_since_s = time.monotonic()

    def _lose(self, news: str) -> None:
        if self._state != news:
            self._state, self._shown = news, None
            self._say(news)

    def _type(self, keys: bytes) -> None:
        if not keys:
            raise EOFError
        self._quiet_since_s = time.monotonic()
        for key in _KEY_SEQUENCE.sub(b"", keys).decode("ascii", "replace"):
            if key in " \x1b":
                self._stop()
            elif key in "\r\n":
                self._enter()
            elif key in "\x7f\b":
                self._word = self._word[:-1]
            elif key == "\x04":
                raise EOFError
            elif key.isprintable():
                if not self._word:
                    self._word_is_for = self._shown["challenge_id"] if self._shown and self._listening else None
                self._word = (self._word + key)[:_LONGEST_WORD]
        self._say("")

    def _enter(self) -> None:
        word, self._word, prompt = self._word.lower(), "", self._shown
        if word in ("stop", "estop"):
            self._stop()
        elif word == "withdraw":
            self._withdraw()
        elif word == "end-job":
            self._end_job()
        elif word not in ("yes", "no"):
            self._say(HELP)
        elif prompt is None:
            self._say(f"Ignored `{word}`: no request is open.")
        elif word == "yes" and self._word_is_for != prompt["challenge_id"]:
            self._say(f"Ignored `yes`: it was typed before request {prompt['number']} could be read. Type it again.")
        else:
            self._answer(prompt, approve=word == "yes")

    def _answer(self, prompt: dict[str, Any], *, approve: bool) -> None:
        self._shown = None
        try:
            self._desk.ask("answer", challenge_id=prompt["challenge_id"], approve=approve, operator=self._operator)
        except ArmguardError as error:
            self._say(f"The answer to request {prompt['number']} was not confirmed: {one_line(str(error))}")
        else:
            self._answered = prompt["challenge_id"]
            self._say(f"Request {prompt['number']} {'approved' if approve else 'denied'}.")

    def _withdraw(self) -> None:
        if not self._unused:
            self._say("No approval is unused.")
        for challenge_id in self._unused:
            try:
                self._desk.ask("withdraw", challenge_id=challenge_id, operator=self._operator)
            except ArmguardError as error:
                self._say(f"Not withdrawn: {one_line(str(error))}")
            else:
                self._say("The approval is withdrawn.")

    def _end_job(self) -> None:
        try:
            self._desk.ask("end_job", operator=self._operator)
        except ArmguardError as error:
            self._say(f"The job was not ended: {one_line(str(error))}")
        else:
            self._say("No job runs now.")

    def _stop(self) -> None:
        self._word = ""
        try:
            self._desk.estop("stopped from armguard watch", self._operator)
        except ArmguardError as error:
            self._say(f"{one_line(str(error))}. {UNCONFIRMED}")
        else:
            self._say("The e-stop is latched. `armguard reset` releases it.")

    def _say(self, text: str) -> None:
        """Print above the line that is being typed."""
        form = "Approve request {}? yes/no" if self._listening else "Read request {}"
        question = form.format(self._shown["number"]) if self._shown else ""
        print("\r\x1b[K" + (text and text + "\n") + f"{question}> {self._word}", end="", flush=True)
