"""An MCP client as tests and evaluations use it, and the human behind it."""

import asyncio
import contextlib
import json

import mcp_types as types
from mcp.client import Client

LEGACY, MODERN = "legacy", "2026-07-28"


class Human:
    """Gives `answer` to every form, after awaiting `meanwhile()`, and keeps the prompts that it was shown."""

    APPROVE = types.ElicitResult(action="accept", content={"approve": True, "operator": "tester"})
    DECLINE = types.ElicitResult(action="decline")

    def __init__(self, answer=APPROVE, meanwhile=None):
        self.answer = answer
        self.meanwhile = meanwhile
        self.prompts = []

    async def __call__(self, _context, params):
        self.prompts.append(params.message)
        if self.meanwhile:
            await self.meanwhile()
        return self.answer


class Agent:
    def __init__(self, client, human=None):
        self.client = client
        self.human = human

    async def call(self, tool, /, **arguments):
        return await self.client.call_tool(tool, arguments)

    async def ok(self, tool, /, **arguments):
        """Return the result of a call that must not be an error."""
        result = await self.call(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    async def error(self, tool, /, **arguments):
        """Return the text of a call that must be an error, without the prefix that names the tool."""
        result = await self.call(tool, **arguments)
        assert result.is_error, f"{tool} was not refused: {result.content[0].text}"
        return result.content[0].text.removeprefix(f"Error executing tool {tool}: ")

    async def plan_joint(self, joint, by_rad, **options):
        """Plan to turn one joint, counted from 0, from where it is."""
        positions = (await self.ok("get_robot_state"))["joint_state"]["positions"]
        positions[joint] += by_rad
        return await self.ok("plan_to_joints", joint_positions=positions, **options)

    async def plan_by(self, x=0.0, y=0.0, z=0.0, *, straight=False, **options):
        """Plan to move the tool from where it is."""
        here = (await self.ok("get_robot_state"))["ee_pose"]["position"]
        position = point(here["x"] + x, here["y"] + y, here["z"] + z)
        if straight:
            return await self.ok("plan_cartesian_path", waypoints=[{"position": position}], **options)
        return await self.ok("plan_to_pose", position=position, **options)

    async def execute(self, plan):
        return await self.ok("execute_plan", plan_id=plan["plan_id"])

    async def refused(self, plan):
        return await self.error("execute_plan", plan_id=plan["plan_id"])

    def start(self, tool, /, **arguments):
        """Make a call in the background."""
        return asyncio.ensure_future(self.call(tool, **arguments))

    async def trajectory(self, plan):
        resource = await self.client.read_resource(f"armguard://plans/{plan['plan_id']}")
        return json.loads(resource.contents[0].text)


@contextlib.asynccontextmanager
async def agent_on(server, human=None, mode=MODERN):
    """Connect to a server, a transport or `StdioServerParameters`. With no human, the client has no elicitation."""
    try:
        async with Client(server, mode=mode, elicitation_callback=human) as client:
            yield Agent(client, human)
    except ExceptionGroup as group:
        raise _sole_error(group) from None


def _sole_error(error):
    """The SDK wraps an error in groups, which leave its message out of pytest's summary."""
    return _sole_error(error.exceptions[0]) if isinstance(error, ExceptionGroup) and not error.exceptions[1:] else error


def point(x, y, z):
    return {"x": x, "y": y, "z": z}


def text_of(result):
    return result.content[0].text


async def eventually(probe, timeout_s=10.0):
    """Return the first true value of `probe()`, which may be a coroutine function."""
    async with asyncio.timeout(timeout_s):
        while True:
            value = probe()
            if value := (await value if asyncio.iscoroutine(value) else value):
                return value
            await asyncio.sleep(0.005)
