"""A guard, a console and a browser, each a real process."""

import asyncio
import contextlib
import json
import os
import pty
import select
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import armguard_mcp
from support.stack import EMBEDDED, Stack

ZONES = [
    {"name": "camera_mount", "min": [0.55, 0.35, 0.0], "max": [0.8, 0.55, 0.6]},
    {"name": "lamp", "center": [0.8, 0.0, 0.8], "radius": 0.08},
    {"name": "beaker", "center": [0.6, -0.3, 0.11], "radius": 0.06, "height": 0.22},
    {"name": "monitor", "center": [-0.1, 0.6, 0.35], "size": [0.45, 0.04, 0.3], "orientation": [0, 0, 0.2588, 0.9659]},
]
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET_BROWSER = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
DEADLINE_S = 30
# A terminal's signals reach only a process that it controls. A test run in the background passes on an ignored SIGINT.
TAKE_TERMINAL = (
    "import fcntl, signal, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    "signal.signal(signal.SIGINT, signal.default_int_handler); "
)


def armguard_command(*arguments, prelude=""):
    root = str(Path(armguard_mcp.__file__).parents[1])
    code = f"import sys; sys.path.insert(0, {root!r}); from armguard_mcp.cli.operator import main; sys.exit(main())"
    return [sys.executable, "-c", prelude + code, *map(str, arguments)]


def run_armguard(*arguments, env=None, typed=""):
    return subprocess.run(
        armguard_command(*arguments),
        input=typed,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        timeout=DEADLINE_S,
        check=False,
    )


class Terminal:
    """`armguard` on a pseudo-terminal."""

    def __init__(self, *arguments, env=None):
        self.keyboard, self.device = pty.openpty()
        self.output = b""
        self._read_to = 0
        self.popen = subprocess.Popen(
            armguard_command(*arguments, prelude=TAKE_TERMINAL),
            stdin=self.device,
            stdout=self.device,
            stderr=self.device,
            env=os.environ | (env or {}),
            start_new_session=True,
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    async def expect(self, text):
        """Wait for this text, after whatever was expected last."""
        await asyncio.to_thread(self._read_until, text)

    def _read_until(self, text):
        deadline_s = time.monotonic() + DEADLINE_S
        while (found := self.output.find(text.encode(), self._read_to)) < 0:
            assert select.select([self.keyboard], [], [], max(0, deadline_s - time.monotonic()))[0], self.output
            self.output += os.read(self.keyboard, 65536)
        self._read_to = found + len(text.encode())

    def close(self):
        self.popen.kill()
        self.popen.wait()
        os.close(self.keyboard)
        os.close(self.device)


class Console:
    def __init__(self, process, state_dir):
        process.wait_for_log("The console is on", DEADLINE_S)
        self.process = process
        self.origin = (state_dir / "console.lock").read_text().strip()
        self.token = (state_dir / "console.token").read_text().strip()
        self.link = f"{self.origin}/#token={self.token}"

    def request(self, path, body=None, **headers):
        """Return the status, headers and body. A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        request = urllib.request.Request(self.origin + path, data, {k: v for k, v in headers.items() if v is not None})
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=DEADLINE_S)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.headers, response.read()

    def api(self, name, **body):
        status, _, reply = self.request(f"/api/{name}", body)
        assert status == 200, reply
        return json.loads(reply)


@pytest.fixture
def armguard():
    return run_armguard


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as opened:
        yield lambda *arguments, **options: opened.enter_context(contextlib.closing(Terminal(*arguments, **options)))


@pytest.fixture(scope="module")
def running_stack():
    policy = {"approval.mode": "always", "workspace.keep_out": ZONES}
    with Stack(EMBEDDED, policy, sim_speed=2.0) as stack:
        yield stack


@pytest.fixture
async def stack(running_stack):
    running_stack.revive()
    await running_stack.restore()
    return running_stack


@pytest.fixture
async def agent(stack):
    """A client with no elicitation."""
    async with stack.connect(human=None) as agent:
        yield agent


@pytest.fixture
def operator_is_attached(agent):
    async def ask():
        return "no human can be reached" not in " ".join((await agent.plan_joint(0, 0.01))["notes"])

    return ask


@pytest.fixture(scope="module")
def start_console():
    @contextlib.contextmanager
    def start(stack, state_dir=None):
        state_dir = state_dir or stack.state_dir
        with stack.start("armguard", "console", "--state-dir", state_dir, "--no-browser") as process:
            yield Console(process, state_dir)

    return start


@pytest.fixture(scope="module")
def console(running_stack, start_console):
    with start_console(running_stack) as console:
        yield console


@pytest.fixture(scope="module")
async def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("ARMGUARD_REQUIRE_BROWSER") else pytest.skip)("no chromium is on PATH")
    playwright = pytest.importorskip("playwright.async_api", reason="playwright is not installed")
    playwright.expect.set_options(timeout=1000 * DEADLINE_S)
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(
            executable_path=path,
            args=[*QUIET_BROWSER, "--enable-unsafe-swiftshader"],
            chromium_sandbox=os.geteuid() != 0,
        )
        yield browser
        await browser.close()


@pytest.fixture
async def open_page(browser):
    """Most tests go without WebGL, which is slow in software, and so show that the controls do not need it."""
    context = await browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="Asia/Tokyo")
    context.set_default_timeout(60_000)
    faults = []

    async def open_link(link, *, webgl=False):
        page = await context.new_page()
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(request)
        )
        if webgl:
            page.on("pageerror", lambda error: faults.append(error.message))
        else:
            await page.add_init_script("delete HTMLCanvasElement.prototype.transferControlToOffscreen")
        await page.goto(link)
        return page

    yield open_link
    await context.close()
    assert faults == []
