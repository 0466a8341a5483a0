"""`armguard console`: one process for each state folder, and the ways in which its link reaches the operator."""

import asyncio
import contextlib
import fcntl
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from armguard_mcp import process
from armguard_mcp.console.app import build_app
from armguard_mcp.console.desk import Desk
from armguard_mcp.console.feed import Feed
from armguard_mcp.console.history import History
from armguard_mcp.errors import ArmguardError
from armguard_mcp.http_server import HttpServer
from armguard_mcp.tokens import load_or_create_token

HOST = "127.0.0.1"
LOCK_FILE = "console.lock"
TOKEN_FILE = "console.token"
OPENER_FILE = "console.html"


def run_console(desk: Desk, port: int, audit_log: Path | None, *, browser: bool) -> int:
    folder = desk.state_dir
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(open(folder / LOCK_FILE, "a", encoding="ascii", opener=_owner_only))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"A console is already running for {folder}.")
            _announce(folder, browser=browser)
            return 0
        except OSError as error:
            raise ArmguardError(f"cannot use the state folder {folder}: {error.strerror}") from None
        lock.truncate(0)
        try:
            listener = stack.enter_context(socket.create_server((HOST, port)))
        except OSError as error:
            raise ArmguardError(f"cannot serve on {HOST}:{port}: {os.strerror(error.errno or 0)}") from None
        # A token dies with its console: a page left open would offer it to whoever takes the port next.
        _forget_token(folder)
        stack.callback(_forget_token, folder)
        token = load_or_create_token(folder / TOKEN_FILE)
        origin = f"http://{HOST}:{listener.getsockname()[1]}"
        with open(folder / OPENER_FILE, "x", encoding="ascii", opener=_owner_only) as opener:
            opener.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={origin}/#token={token}">\n')
        print(origin, file=lock, flush=True)

        async def serve(leave: asyncio.Event) -> int:
            _announce(folder, browser=browser)
            await _serve(desk, History(desk, audit_log), listener, token, leave)
            return 0

        return process.run("armguard console", serve)


def print_link(desk: Desk) -> int:
    print(_link(desk.state_dir))
    return 0


def _announce(folder: Path, *, browser: bool) -> None:
    """Keep the token out of logs, and out of the browser's command line, which every user of the machine can read."""
    link = _link(folder)
    if browser and sys.stdout.isatty():
        print(f"The console is at {link}\nWhoever has this link can approve motions.", flush=True)
    else:
        command = shlex.join(["armguard", "console", "--state-dir", str(folder)])
        print(f"The console is on {link.partition('/#')[0]}. To open it: {command}", flush=True)
        print("Add --link to print its link instead.", flush=True)
    if browser:
        # Apart from this process and its terminal: opening may block until the browser is closed.
        opening = [sys.executable, "-m", "webbrowser", "-t", (folder / OPENER_FILE).as_uri()]
        nowhere = subprocess.DEVNULL
        subprocess.Popen(opening, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def _link(folder: Path) -> str:
    """A console that was killed leaves its files, so only a held lock shows that they are current."""
    try:
        with (folder / LOCK_FILE).open(encoding="ascii") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                if origin := lock.read().strip():
                    return f"{origin}/#token={(folder / TOKEN_FILE).read_text('ascii').strip()}"
    except FileNotFoundError:
        pass
    except OSError as error:
        raise ArmguardError(f"cannot read the console's files in {folder}: {error.strerror}") from None
    raise ArmguardError(f"no console is serving {folder} yet")


async def _serve(desk: Desk, history: History, listener: socket.socket, token: str, leave: asyncio.Event) -> None:
    feed = Feed(desk)
    app = build_app(desk, feed, history, token)
    http = HttpServer(app, lifespan="off", proxy_headers=False, server_header=False)
    await process.first_of(feed.run(), leave.wait(), http.serve_from(listener))


def _forget_token(folder: Path) -> None:
    for name in (TOKEN_FILE, OPENER_FILE):
        (folder / name).unlink(missing_ok=True)


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
