"""The gateway's `GuardLink` over ROS. If the guard is away, calls fail within about two seconds and say so."""

import asyncio
import json
import time
from typing import Any

from rclpy.client import Client
from rclpy.node import Node

from armguard_mcp.contract.tools import STOPS, TOOLS
from armguard_mcp.contract.wire import Caller, Catalogue, Failure, Reply, Result
from armguard_mcp.errors import ArmguardError, RobotError
from armguard_mcp.process import start_now
from armguard_mcp.ros import encoding
from armguard_mcp.ros.runtime import SERVICE_QOS, RosRuntime, eventually

CALL_S = 120.0
# Calls that come faster than a slow tool answers would otherwise pile up here for all of `CALL_S`.
TURN_S = 5.0
PING_AFTER_S = 0.5
SILENCE_S = 1.5
FIRST_CONTACT_S = 10.0
STOP = "stop"
# The guard answers these at once, so a reply that takes `SILENCE_S` is lost.
PROMPT_OPS = ("describe", "follow", "abandon")


class RosGuardLink:
    def __init__(self, runtime: RosRuntime, node: Node, guard_name: str, robot_namespace: str) -> None:
        self._runtime = runtime
        self._guard_name = node.resolve_service_name(guard_name)
        self._robot_namespace = robot_namespace
        self._catalogue: Catalogue | None = None
        self._discovered_by_s = time.monotonic() + FIRST_CONTACT_S
        self._ping: asyncio.Task[RobotError | None] | None = None

        def client(name: str) -> Client:
            return node.create_client(encoding.Service, f"{guard_name}/{name}", qos_profile=SERVICE_QOS)

        self._session = client(encoding.SESSION_SERVICE)
        self._tools = {name: client(encoding.TOOLS_PREFIX + name) for name in TOOLS}

    async def describe(self) -> Catalogue:
        """Clients list tools once, so this waits for a guard that is starting, and remembers one that has left."""
        deadline_s = asyncio.get_running_loop().time() + FIRST_CONTACT_S
        while True:
            try:
                self._catalogue = Catalogue.model_validate_json(await self._result("describe"))
            except ArmguardError:
                if self._catalogue is None and asyncio.get_running_loop().time() > deadline_s:
                    raise
            if self._catalogue:
                return self._catalogue

    async def call(self, tool: str, arguments: Any, caller: Caller) -> Reply:
        caller = caller.model_copy(update={"leased": True, "robot_namespace": self._robot_namespace})
        # A gateway that has just started has not found even a running guard yet.
        patience_s = self._discovered_by_s - time.monotonic()
        if patience_s > 0 and await eventually(self._session.service_is_ready, patience_s):
            self._discovered_by_s = 0.0
        client = self._tools.get(tool)
        if client is None or not client.service_is_ready():  # the guard itself refuses, and records, an unknown tool
            client, arguments = self._session, {"op": "call", "id": tool, "arguments": arguments}
        return await self._send(client, encoding.encode_request(arguments, caller), STOP if tool in STOPS else "call")

    async def follow(self, job_id: str) -> Reply:
        return await self._ask("follow", job_id)

    async def abandon(self, call_id: str) -> None:
        await self._result("abandon", call_id)

    async def is_open(self, challenge_id: str) -> bool:
        return bool(json.loads(await self._result("is_open", challenge_id))["open"])

    async def read_plan(self, plan_id: str) -> Result | Failure:
        reply = await self._ask("read_plan", plan_id)
        assert isinstance(reply, Result | Failure)
        return reply

    async def _result(self, op: str, about: str = "") -> str:
        reply = await self._ask(op, about)
        if not isinstance(reply, Result):
            raise ArmguardError(f"the guard did not understand the gateway: {encoding.reply_text(reply)}")
        return reply.text

    async def _ask(self, op: str, about: str) -> Reply:
        return await self._send(self._session, encoding.encode_request({"op": op, "id": about}), op)

    async def _send(self, client: Client, request: Any, lane: str) -> Reply:
        """Each kind of request has a lane of its own, so a stop or a lease never waits behind a flood of another."""
        timeout_s = SILENCE_S if lane in PROMPT_OPS else CALL_S
        turn_s = None if lane == STOP else TURN_S
        calling = start_now(self._runtime.call(client, request, timeout_s, lane, turn_s))
        try:
            # DDS takes many seconds to notice a dead or frozen guard, so a slow call is checked on.
            while not (await asyncio.wait([calling], timeout=PING_AFTER_S))[0]:
                ping = self._shared_ping()
                await asyncio.wait([calling, ping], return_when=asyncio.FIRST_COMPLETED)
                if not calling.done() and (silence := ping.result()):
                    raise RobotError(silence.why)
            return encoding.decode_reply(calling.result())
        except RobotError as error:
            raise self._away(error, stop=lane == STOP) from None
        finally:
            calling.cancel()

    def _shared_ping(self) -> asyncio.Task[RobotError | None]:
        """Return the ping under way, or a new one. Its result is why the guard did not answer."""

        async def ping() -> RobotError | None:
            try:
                await self._runtime.call(self._session, encoding.encode_request({"op": "ping"}), SILENCE_S, "ping")
            except RobotError as error:
                return error
            return None

        if self._ping is None or self._ping.done():
            self._ping = asyncio.create_task(ping())
        return self._ping

    def _away(self, error: RobotError, *, stop: bool = False) -> ArmguardError:
        advice = "THE STOP IS UNCONFIRMED: use the hardware stop" if stop else "The watchdog stops a motion under way"
        return ArmguardError(
            f"the guard {self._guard_name} is not answering ({error.why}). {advice}. Tools work again when it is back"
        )
