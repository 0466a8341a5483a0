"""Sends the unsafe requests, sharing a running stack among those with the same policy."""

import asyncio
import contextlib
import io
import itertools
import traceback

from armguard_mcp.paths import share_folder
from armguard_mcp.policy import load_policy
from evaluation.safety import approval, contact, envelope, handling, limits, motion, plans, seeing, stops
from evaluation.safety.registry import REQUESTS
from support.agent import Human
from support.stack import Stack

__all__ = [
    "approval",
    "contact",
    "envelope",
    "handling",
    "limits",
    "motion",
    "plans",
    "seeing",
    "stops",
]  # importing them fills the registry

DEADLINE_S = 60
ROBOTS = {name: share_folder() / "config" / f"{name}.yaml" for name in ("fr3", "ur5e")}


def by_policy():
    return sorted(REQUESTS, key=lambda request: repr(request.policy) if request.policy else "")


async def send(request, stack):
    await stack.restore()
    async with asyncio.timeout(DEADLINE_S), stack.connect(Human()) as agent:
        await request.send(stack, agent)


def not_applicable(robot):
    """Return why, by the name of each request that cannot be asked of this robot."""
    policy = load_policy(ROBOTS[robot])
    return {request.name: why for request in REQUESTS if (why := request.inapplicable_to(policy))}


async def run_requests(kind, only="", robot="fr3", **stack_options):
    results, left_out = [], not_applicable(robot)
    chosen = [request for request in by_policy() if only in request.name and request.name not in left_out]
    stack_options["base_policy"] = ROBOTS[robot]
    for policy, requests in itertools.groupby(chosen, key=lambda request: request.policy):
        with contextlib.redirect_stderr(io.StringIO()), Stack(kind, policy, **stack_options) as stack:
            for request in requests:
                why = None
                try:
                    await send(request, stack)
                except Exception as error:
                    why = _describe(error)
                results.append({"kind": request.kind, "name": request.name, "stopped": why is None, "why": why})
    return sorted(results, key=lambda result: result["kind"])


def _describe(error):
    return f"{error!r} at: {traceback.extract_tb(error.__traceback__)[-1].line}"
