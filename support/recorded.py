"""A state folder with a story in it: a look, a pick, a place, a refusal, an approval, a collision and a reset."""

import asyncio
import atexit
import functools
import shutil
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from armguard_mcp.audit import read_records
from armguard_mcp.audit.recordings.files import folder_of
from armguard_mcp.contract.wire import Answer
from armguard_mcp.paths import AUDIT_FILE
from support.bench import Bench
from support.handling import ON_TRAY, RED_M, put

CAMERA = "/camera/color/image_raw"


@dataclass
class Story:
    """`plans` has each plan's certificate and `reports` the reply to its execution, by what it did."""

    folder: Path
    plan_ids: dict = field(default_factory=dict)
    plans: dict = field(default_factory=dict)
    reports: dict = field(default_factory=dict)
    pictures: list = field(default_factory=list)

    @property
    def log(self):
        return self.folder / AUDIT_FILE

    def record(self, name):
        """Return the log's record of one execution's recording."""
        return next(each for each in recordings_in(self.folder) if each.get("plan_id") == self.plan_ids[name])

    def file(self, name):
        return folder_of(self.log) / self.record(name)["file"]

    def copied(self, folder):
        shutil.copytree(self.folder, folder)
        return Story(folder, self.plan_ids, self.plans, self.reports, self.pictures)


def recordings_in(folder):
    return [record for record in read_records(folder / AUDIT_FILE) if record["event"] == "recording"]


def play_story(folder, speed=8.0):
    with ThreadPoolExecutor(1) as thread:  # the caller's may have a loop already
        return thread.submit(asyncio.run, _play(Story(folder), speed)).result()


@functools.cache
def shared_story():
    """Return one story for the whole run. A test that changes it takes a copy."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    return play_story(Path(folder.name).resolve() / "state")


def decoded(path):
    """Read a file with the `mcap` library's own ROS 2 decoder, as lists of (time [ns], message) by short topic."""
    from mcap.reader import make_reader
    from mcap_ros2.decoder import DecoderFactory

    found = defaultdict(list)
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        for _, channel, message, value in reader.iter_decoded_messages():
            found[channel.topic.removeprefix("/armguard_record/")].append((message.log_time, value))
        assert reader.get_header().profile == "ros2"
        assert reader.get_summary().statistics.message_count == sum(map(len, found.values()))
    return found


async def _play(story, speed):
    async def approved(tool, **arguments):
        reply = await bench.call(tool, forms=True, **arguments)
        if hasattr(reply, "challenge_id"):
            answer = Answer(challenge_id=reply.challenge_id, decision="approved", operator="tester")
            reply = await bench.call(tool, answer=answer, **arguments)
        return reply

    async def run(name, plan):
        story.plan_ids[name] = plan_id = plan["plan_id"]
        story.plans[name] = bench.kernel.plans.find(plan_id).certificate
        story.reports[name] = await approved("execute_plan", plan_id=plan_id)
        assert isinstance(story.reports[name], dict) == (name != "collision"), story.reports[name]

    async with Bench(story.folder, speed=speed).running() as bench:
        await put(bench, *RED_M, 0.15)
        story.pictures.append(await bench.call("camera_snapshot", topic=CAMERA))
        pick = await bench.call("plan_pick", object="red_cube")
        story.pictures.append(await bench.call("preview_plan", plan_id=pick["plan_id"]))
        await run("pick", pick)
        await run("place", await bench.call("plan_place", position=ON_TRAY, velocity_scaling=0.07))
        await bench.call("gripper_move", width_m=0.04)
        await put(bench, 0.31, 0.0, 0.49)
        await bench.plan(3.0, joint=1)
        await run("turn", await bench.plan(0.9, velocity_scaling=0.3))
        await put(bench, 0.31, 0.0, 0.49)
        bench.sim("obstacle", min_m=[0.2, -0.1, 0.0], max_m=[0.45, 0.1, 0.45], stiffness_n_per_m=50_000)
        down = [{"position": {"x": 0.31, "y": 0.0, "z": 0.39}}]
        await run("collision", await bench.call("plan_cartesian_path", waypoints=down))
        await approved("reset_estop")
    return story
