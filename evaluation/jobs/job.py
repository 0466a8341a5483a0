"""What a job is made of: its cells, a client that does the work, and a judge."""

import json
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import numpy as np

from support.agent import point, text_of

REGION_M = ((0.15, -0.55, -0.05), (0.8, 0.55, 0.9))
DURATION_S = 600
FULL_SPEED = {"velocity_scaling": 0.3, "acceleration_scaling": 0.3}


@dataclass(frozen=True)
class Cell:
    """One seeded cell.

    Attributes:
        objects: For the simulator's `place_object`, supports first.
        brief: What the client is told, as the keyword arguments of the job's `work`.
        handled: The objects that the hand may carry. Any other must stay where it is.
        pushed: The objects that may be pushed, too.
        posture_rad: Where the arm starts, if not at home.
        operations: More for the simulator's control socket, as (op, fields), sent after the objects.
        truth: For the judge alone.
    """

    objects: list[dict] = field(default_factory=list)
    brief: dict = field(default_factory=dict)
    handled: tuple[str, ...] = ()
    pushed: tuple[str, ...] = ()
    posture_rad: list[float] | None = None
    operations: tuple[tuple[str, dict], ...] = ()
    truth: dict = field(default_factory=dict)


@dataclass
class Trial:
    """What happened in one cell.

    Attributes:
        before, after: The simulator's `objects`.
        marks: The same at each `Client.mark`.
        record: The simulator's `record`.
        trace: The simulator's `trace`, for a job that is `traced`.
        answer: What the job's `work` returned.
        figures: Errors by name, of which the report gives the largest.
    """

    seed: int
    cell: Cell
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)
    marks: dict = field(default_factory=dict)
    record: dict = field(default_factory=dict)
    trace: dict = field(default_factory=dict)
    answer: object = None
    calls: int = 0
    prompts: list[str] = field(default_factory=list)
    misses: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    def require(self, condition, miss):
        if not condition:
            self.misses.append(miss)

    def measure(self, name, value, most):
        """Note a figure, such as `error_mm`, which may not exceed `most`."""
        self.figures[name] = max(float(value), self.figures.get(name, -math.inf))
        self.require(value <= most, f"{name} is {value:.3g}, over {most:g}")


class Stuck(Exception):
    """The client was told no, and gives up."""


class Client:
    """It knows only its brief and the results of tools. Every call counts."""

    def __init__(self, agent, trial, look, *, verbose=False):
        self._agent, self._trial, self._look, self._verbose = agent, trial, look, verbose

    async def result(self, tool, /, **arguments):
        """Return a call's whole result, with any picture. Raises `Stuck` on an error."""
        self._trial.calls += 1
        result = await self._agent.call(tool, **arguments)
        if self._verbose:
            print(f"{tool}({json.dumps(arguments)})\n  {json.dumps(result.structured_content) or ''}"[:3000])
        if result.is_error:
            raise Stuck(text_of(result))
        return result

    async def call(self, tool, /, **arguments):
        return (await self.result(tool, **arguments)).structured_content

    async def request_job(self, summary, region_m=REGION_M):
        region = {"min": point(*region_m[0]), "max": point(*region_m[1])}
        await self.call("request_job", region=region, duration_s=DURATION_S, summary=summary)

    async def objects(self):
        return {each["name"]: each for each in (await self.call("list_objects"))["objects"]}

    async def do(self, tool, /, **arguments):
        """Plan and execute, which is two calls, and return the report. Picks and places go at full speed."""
        arguments = (FULL_SPEED if tool in ("plan_pick", "plan_place") else {}) | arguments
        plan = await self.call(tool, **arguments)
        if not plan["executable"]:
            raise Stuck(f"{tool}: " + " ".join([*(found["message"] for found in plan["violations"]), *plan["notes"]]))
        report = await self.call("execute_plan", plan_id=plan["plan_id"])
        if report["status"] != "completed":
            raise Stuck(f"{tool}: {report['message']}")
        return report

    def mark(self, name):
        """Have the judge look at the cell now. The client learns nothing by it."""
        self._trial.marks[name] = self._look()


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        most_calls: With `request_job`, whose prompt must be the only one.
        build: Makes a cell from a random generator.
        work: `await work(client, **cell.brief)` does the job.
        judge: Calls `require` and `measure` on the trial, if the work was finished.
        policy: Changes to the bundled policy, by dotted name.
        listed: The cell has a list of its objects.
        traced: The judge needs the simulator's trace.
        sim_speed: The fastest that the simulator may run, for a job whose monitors need every sample.
    """

    title: str
    most_calls: int
    build: Callable[[np.random.Generator], Cell]
    work: Callable[..., Awaitable[object]]
    judge: Callable[[Trial], None]
    policy: dict = field(default_factory=dict)
    listed: bool = True
    traced: bool = False
    sim_speed: float = math.inf

    @property
    def setting(self):
        """Jobs that agree in this share one guard."""
        return json.dumps(self.policy, sort_keys=True), self.listed, self.sim_speed
