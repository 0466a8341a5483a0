"""The guard's ROS services, and the topic on which jobs report."""

import json
from functools import partial
from typing import Any

from pydantic import ValidationError
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from armguard_mcp.contract.tools import NEVER_LIMITED, STOPS
from armguard_mcp.contract.wire import Caller, Failure, Job, Reply, Result
from armguard_mcp.errors import InvalidRequest
from armguard_mcp.guard.service.guard import Guard
from armguard_mcp.guard.tools.safety import interrupt_for
from armguard_mcp.ros import encoding
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.text import quoted

_DONE = Result(text="{}")


class GuardServices:
    def __init__(self, runtime: RosRuntime, node: Node, guard: Guard, robot_namespace: str) -> None:
        self._guard = guard
        self._robot_namespace = robot_namespace
        self._jobs = node.create_publisher(String, "~/jobs", 100)
        # The loop may be in the middle of a long step, so a stop's cancel leaves from the thread that receives it.
        cancels = {name: partial(interrupt_for, guard.kernel, name) for name in STOPS}
        for name in guard.context.tools:
            service = f"~/{encoding.TOOLS_PREFIX}{name}"
            runtime.serve(node, encoding.Service, service, partial(self._tool, name), cancels.get(name))
        for name in NEVER_LIMITED:
            runtime.serve(node, Trigger, f"~/{name}", partial(self._trigger, name), cancels.get(name))
        runtime.serve(node, encoding.Service, f"~/{encoding.SESSION_SERVICE}", self._session)

    async def _tool(self, name: str, request: Any) -> Any:
        try:
            arguments, caller = encoding.decode_request(request)
        except InvalidRequest as error:
            if name not in STOPS:
                return encoding.encode_reply(Failure(error=str(error)))
            arguments, caller = {}, Caller()
        return encoding.encode_reply(await self._call(name, arguments, caller))

    async def _trigger(self, name: str, _request: Any) -> Any:
        arguments = {"reason": "requested through the ROS service"} if name == "estop" else {}
        reply = await self._guard.call(name, arguments, Caller())
        success = isinstance(reply, Result) and json.loads(reply.text).get("ok", True)
        return Trigger.Response(success=success, message=encoding.reply_text(reply))

    async def _session(self, request: Any) -> Any:
        try:
            fields, caller = encoding.decode_request(request)
            reply = await self._operate(encoding.SessionRequest.model_validate(fields), caller)
        except (InvalidRequest, ValidationError) as error:
            reply = Failure(error=str(error))
        return encoding.encode_reply(reply)

    async def _operate(self, request: encoding.SessionRequest, caller: Caller) -> Reply:
        guard = self._guard
        match request.op:
            case "describe":
                return Result(text=(await guard.describe()).model_dump_json())
            case "call":
                return await self._call(request.id, request.arguments, caller)
            case "follow":
                return await guard.follow(request.id)
            case "is_open":
                return Result(text=json.dumps({"open": await guard.is_open(request.id)}))
            case "read_plan":
                return await guard.read_plan(request.id)
            case "abandon":
                await guard.abandon(request.id)
        return _DONE

    async def _call(self, name: str, arguments: Any, caller: Caller) -> Reply:
        meant = caller.robot_namespace
        if meant not in (None, self._robot_namespace) and name not in STOPS:
            return Failure(
                error=f"refused: this gateway serves the robot in {quoted(meant or '')}, but the guard that answered "
                f"has the one in {self._robot_namespace}. Launch each cell in a namespace of its own"
            )
        reply = await self._guard.call(name, arguments, caller)
        if isinstance(reply, Job):
            self._guard.kernel.tasks.spawn(self._report(reply))
        return reply

    async def _report(self, job: Job) -> None:
        reply: Reply = job
        while isinstance(reply, Job):
            self._jobs.publish(String(data=reply.model_dump_json()))
            reply = await self._guard.observe(job.job_id)
        self._jobs.publish(
            String(data=json.dumps({"job_id": job.job_id, "end": json.loads(encoding.reply_text(reply))}))
        )
