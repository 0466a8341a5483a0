"""Fixtures for tests of the whole product. A folder's conftest imports them, and adds `stacks`."""

import contextlib
from importlib.util import find_spec

import pytest

from support.agent import Human
from support.policies import patient
from support.stack import Stack

needs_franka_msgs = pytest.mark.skipif(not find_spec("franka_msgs"), reason="franka_msgs is not installed")


class Stacks(contextlib.ExitStack):
    """Keeps one stack running, so that the machine is never shared between two.

    `policy` and `options` are those of the stack that the `stack` fixture gives.
    """

    def __init__(self, kind, policy=None, **options):
        super().__init__()
        self.kind = kind
        self._usual = policy or {}, options
        self._running = None

    def with_policy(self, policy, **options):
        if self._running is None or self._running[0] != (policy, options):
            self.close()
            self._running = (
                (policy, options),
                self.enter_context(Stack(self.kind, patient(self.kind) | (policy or {}), **options)),
            )
        return self._running[1]

    def usual(self):
        return self.with_policy(self._usual[0], **self._usual[1])

    def close(self):
        self._running = None
        super().close()


@pytest.fixture
async def stack(stacks):
    stack = stacks.usual()
    await stack.restore()
    return stack


@pytest.fixture
async def agent(stack):
    async with stack.connect(Human()) as agent:
        yield agent
