"""Floods one stack from a process of its own. Its arguments are the state folder, the kind and the seconds.

Two clients send. One never waits, so the gateway refuses most of its lines. The other waits for each batch's replies,
so that its requests reach the guard. It prints a line once the first round is served, and at its end how much it sent.
"""

import contextlib
import itertools
import socket
import sys
import threading
import time
from pathlib import Path

from armguard_mcp.paths import GATEWAY_SOCKET, OPERATOR_SOCKET
from evaluation.flood.kinds import IDLE, KINDS
from support.raw_client import RawClient, call, idle_connections

NEW_PLAN_S = 2.0
IDLE_AT_ONCE = 1100
BATCH = 64


def _plan_id(client, last=""):
    reply = client.ask(call("plan_relative", offset={"x": 0, "y": 0.01, "z": 0}))
    return reply["result"].get("structuredContent", {}).get("plan_id") or last


def _discard_replies(connection):
    with contextlib.suppress(OSError):
        while connection.recv(1 << 20):
            pass


def _send_in_batches(state_dir, current_lines):
    with RawClient(state_dir) as client:
        while True:
            batch = list(itertools.islice(itertools.cycle(current_lines()), BATCH))
            client.send(b"".join(batch))
            for _ in batch:
                client.read()


def _send_lines(state_dir, kind, seconds):
    with RawClient(state_dir) as flooding, RawClient(state_dir) as planning:
        plan_id, sent = _plan_id(planning), 0
        lines = KINDS[kind](plan_id)
        if kind == "pictures":  # so that the painter's start is no part of the growth
            flooding.ask(lines[0])
        threading.Thread(target=_discard_replies, args=[flooding.socket], daemon=True).start()
        if kind != "malformed_lines":  # not all of those are answered
            threading.Thread(target=_send_in_batches, args=[state_dir, lambda: lines], daemon=True).start()
        print("flooding", flush=True)
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s:
            until_s, data = min(end_s, time.monotonic() + NEW_PLAN_S), b"".join(lines)
            while time.monotonic() < until_s:
                flooding.send(data)
                sent += len(lines)
            if plan_id.encode() in data:
                plan_id = _plan_id(planning, plan_id)
                lines = KINDS[kind](plan_id)
        flooding.socket.shutdown(socket.SHUT_RDWR)
    return sent


def _connect_idly(state_dir, seconds):
    print("flooding", flush=True)
    end_s, sent = time.monotonic() + seconds, 0
    while time.monotonic() < end_s:
        with (
            idle_connections(state_dir / GATEWAY_SOCKET, IDLE_AT_ONCE),
            idle_connections(state_dir / OPERATOR_SOCKET, IDLE_AT_ONCE),
        ):
            sent += 2 * IDLE_AT_ONCE
    return sent


if __name__ == "__main__":
    folder, name, duration_s = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
    print(_connect_idly(folder, duration_s) if name == IDLE else _send_lines(folder, name, duration_s))
