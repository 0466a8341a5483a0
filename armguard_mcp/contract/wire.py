"""What a gateway and the guard say to each other, whether in one process or over ROS services."""

import secrets
from typing import Annotated, Any, Literal, Protocol

from pydantic import Field

from armguard_mcp.contract.shapes import Shape

Id = Annotated[str, Field(min_length=1, max_length=64)]


def new_id() -> str:
    return secrets.token_hex(16)


class Answer(Shape):
    """What came of a challenge on the client's side. With `none`, the guard looks for the operator's answer."""

    challenge_id: Id
    decision: Literal["approved", "declined", "cancelled", "none"]
    operator: str = ""
    waited_s: float = 0.0


class Caller(Shape):
    """Who is calling. The gateway fills it in, so an agent's arguments cannot."""

    call_id: Id = Field(default_factory=new_id)
    client: str = "ros"
    connection: str = Field(default="", max_length=64)  # one client's own while it is connected; empty if unknown
    can_elicit: bool = False
    leased: bool = False  # the caller will keep following its job, and the arm stops if it does not
    robot_namespace: str | None = None  # the robot that the caller means, where several guards could answer
    answer: Answer | None = None


class Result(Shape):
    """The tool's result, as JSON text."""

    reply: Literal["result"] = "result"
    text: str


class Failure(Shape):
    reply: Literal["error"] = "error"
    error: str


class Challenge(Shape):
    """The call needs a human. Repeat it with an `Answer` within `wait_s`."""

    reply: Literal["challenge"] = "challenge"
    challenge_id: str
    prompt: str
    ask_client: bool
    ask_operator: bool
    wait_s: float


class Job(Shape):
    """The call is actuating. Follow it by its id."""

    reply: Literal["job"] = "job"
    job_id: str
    progress: float = 0.0
    message: str = ""


Reply = Result | Failure | Challenge | Job


class ToolListing(Shape):
    name: str
    description: str
    hints: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None


class Catalogue(Shape):
    tools: list[ToolListing]


class GuardLink(Protocol):
    """The guard as a gateway sees it. Over ROS, a method raises `ArmguardError` when the guard does not answer."""

    async def describe(self) -> Catalogue: ...

    async def call(self, tool: str, arguments: Any, caller: Caller) -> Reply: ...

    async def follow(self, job_id: str) -> Reply:
        """Renew the job's lease, and give its end as soon as it comes, or its progress after a tenth of a second."""

    async def abandon(self, call_id: str) -> None:
        """Stop whatever this call started and withdraw its prompt, even if the call itself is yet to arrive."""

    async def is_open(self, challenge_id: str) -> bool:
        """Return False as soon as the challenge is answered, withdrawn or expired, or True after half a second."""

    async def read_plan(self, plan_id: str) -> Result | Failure: ...
