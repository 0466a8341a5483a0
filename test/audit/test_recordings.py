"""What a guard records of its executions, read back by the `mcap` library's own decoder."""

import asyncio
import base64
import json
import math
import os
import shutil
import signal
import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from armguard_mcp.audit import AuditError, read_records, verify
from armguard_mcp.audit.commands import verify_command
from armguard_mcp.audit.recordings import archive, messages, writing_thread
from armguard_mcp.audit.recordings.bag import BagWriter
from armguard_mcp.audit.recordings.files import folder_of
from armguard_mcp.audit.recordings.reader import Recording
from armguard_mcp.audit.recordings.writer import RecordingWriter
from armguard_mcp.cli.operator import main
from armguard_mcp.console.history import History
from armguard_mcp.contract.results import Snapshot
from armguard_mcp.envelope import Conditions
from armguard_mcp.guard.safety.ports import SceneListing
from armguard_mcp.guard.service import recorder
from armguard_mcp.model.objects import NO_TURN, Attachment, SceneObject, Shape, position_and_xyzw
from armguard_mcp.model.surfaces import patches_of
from armguard_mcp.paths import share_folder
from support.actuations import ACTUATIONS, INSERT
from support.agent import eventually
from support.bench import Bench
from support.meshes import room
from support.policies import write_policy
from support.recorded import CAMERA, decoded, recordings_in, shared_story
from support.stack import EMBEDDED, Stack

pytestmark = pytest.mark.anyio
needs_decoder = pytest.mark.skipif(not find_spec("mcap_ros2"), reason="mcap-ros2-support is not installed")


@pytest.fixture
def story():
    return shared_story()


@pytest.fixture
def copy(story, tmp_path):
    return story.copied(tmp_path / "state")


async def move(bench, by_rad=0.1):
    report = await bench.call("execute_plan", plan_id=(await bench.plan(by_rad))["plan_id"])
    assert report["status"] == "completed", report


def events(folder, event):
    return [record for record in read_records(folder / "audit.jsonl") if record["event"] == event]


@needs_decoder
def test_a_pick_keeps_its_plan_scene_measurements_and_the_pictures_that_led_to_it(story):
    found, certificate = decoded(story.file("pick")), story.plans["pick"]
    assert len(found["plan"]) == len(certificate.steps) > 3
    for (_, sent), step in zip(found["plan"], certificate.steps, strict=True):
        assert [point.positions for point in sent.points] == step.trajectory.positions_rad.tolist()
        times_s = [point.time_from_start.sec + point.time_from_start.nanosec / 1e9 for point in sent.points]
        assert times_s == pytest.approx(step.trajectory.times_s, abs=1e-12)
    first, last = (found["joint_states"][index][1] for index in (0, -1))
    assert first.position == pytest.approx(certificate.trajectory.positions_rad[0], abs=0.01)
    assert last.position == pytest.approx(story.reports["pick"]["final_joint_positions"], abs=0.002)
    assert last.name == list(certificate.trajectory.joint_names) and len(last.velocity) == len(last.effort) == 7
    assert found["finger_opening"][-1][1].data == pytest.approx(0.05, abs=0.002)
    before, after = (json.loads(found["scene"][index][1].data)["conditions"] for index in (0, -1))
    assert "red_cube" in [each["name"] for each in before["objects"]] and after["held"]["name"] == "red_cube"
    pictures = [found[topic][0][1].data for topic in (f"camera{CAMERA}/compressed", "preview/compressed")]
    assert pictures == [base64.b64decode(each["image_base64"]) for each in story.pictures]


@needs_decoder
def test_a_collision_keeps_the_very_peak_that_the_guard_measured(story):
    wrenches = [each.wrench.force for _, each in decoded(story.file("collision"))["wrench"]]
    peak_n = max(math.hypot(force.x, force.y, force.z) for force in wrenches)
    record, end = story.record("collision"), events(story.folder, "execution_end")[-1]
    assert peak_n == record["peak_force_n"] == end["max_observed_force_n"] > record["max_force_n"] == 25
    assert record["result"] == "aborted" and "FORCE_LIMIT" in record["cause"]


def test_what_was_judged_comes_back_equal(story):
    for name, certificate in story.plans.items():
        for read, step in zip(Recording.read(story.file(name)).steps, certificate.steps, strict=True):
            assert (read.name, read.conditions, read.fingers) == (step.name, step.conditions, step.fingers)
            assert [each.code for each in read.verdict.violations] == [each.code for each in step.verdict.violations]
            for array in ("times_s", "positions_rad", "velocities_radps", "accelerations_radps2"):
                assert np.array_equal(getattr(read.trajectory, array), getattr(step.trajectory, array))


async def test_meshes_and_attached_objects_come_back_equal_and_are_played(tmp_path, monkeypatch):
    patches = patches_of(room((-1.5, -1.5, -0.5), (1.5, 1.5, 2.0), cuts=26), 32)
    shapes = tuple(Shape("mesh", *position_and_xyzw(pose), tuple(size), surface) for pose, size, surface in patches)
    walls = SceneObject("wände", (0.0, 0.0, 0.0), NO_TURN, (4.0, 4.0, 4.0), shapes)
    rod = Attachment("fr3_hand", SceneObject("rod", (0.0, 0.0, 0.2), NO_TURN, (0.01, 0.01, 0.1)))
    bench = Bench(tmp_path)

    async def scene():
        return SceneListing((walls,), "server", (rod,))

    monkeypatch.setattr(bench.robot, "scene", scene)
    async with bench.running():
        await move(bench)
    log, (record,) = tmp_path / "audit.jsonl", recordings_in(tmp_path)
    recording = Recording.read(folder_of(log) / record["file"])
    for around in (recording.steps[0].conditions, recording.scenes[-1].around):
        assert (around.objects, around.attached) == ((walls,), (rod,))
    assert len(recording.by_topic[messages.SCENE_MESHES]) == 2 * len({each.surface for each in shapes})  # in two pieces
    played = History(None, log).playback(record["file"])
    assert [len(triangles) for triangles in played["forms"].values()] == [9 * 12 * 26**2]
    assert [each["name"] for each in (*played["objects"], *played["frames"][-1]["objects"])] == ["wände", "rod"]


def test_fields_that_a_release_adds_or_lacks_are_passed_over_and_another_format_is_refused(tmp_path):
    later = {"speed_override": 0.5, "a_later_field": [1]}

    def read(format_number):
        with (tmp_path / "a.mcap").open("wb") as file:
            writer = RecordingWriter(file)
            writer.add_json(messages.EXECUTION, 1, {"format": format_number})
            writer.add_json(messages.SCENE, 2, {"step": 1, "max_force_n": 9, "conditions": later})
            writer.finish()
        recording = Recording.read(tmp_path / "a.mcap")
        return recording.facts and recording.scenes[0].around

    assert read(1) == replace(Conditions(), speed_override=0.5)
    with pytest.raises(AuditError, match="has format 2, but this release reads 1"):
        read(2)


def test_a_sound_folder_verifies_and_is_its_owners_alone(story, capsys):
    assert verify_command(story.log) == 0
    assert "5 recording(s) and 1 setup(s) match their hashes" in capsys.readouterr().out
    folder = folder_of(story.log)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(("harm", "word"), [(flip_a_bit, "was edited"), (Path.unlink, "was removed")])
@pytest.mark.parametrize("kind", [".mcap", ".json", ".urdf", ".stl"])
def test_an_edited_or_removed_file_fails_verification(copy, capsys, harm, word, kind):
    harm(path := min(folder_of(copy.log).glob(f"*{kind}")))
    assert verify_command(copy.log) == 1
    assert f"{path.name} {word}" in capsys.readouterr().out
    assert verify_command(copy.log, log_only=True) == 0


async def test_an_edit_is_not_sealed_anew_by_posing_as_a_crash(copy):
    flip_a_bit(path := copy.file("turn"))
    path.rename(f"{path}.part")
    with pytest.raises(AuditError, match="was edited"):
        History(None, copy.log).playback(path.name)
    async with Bench(copy.folder).running():
        pass
    assert [reason for _, reason in verify(copy.log).files.faults] == [
        f"{path.name} was edited: it does not match its hash"
    ]


async def test_what_a_crash_cut_short_plays_and_is_sealed_at_the_next_start(story, copy):
    whole = story.file("place").read_bytes()
    name = "20270101T000000000Z-abcdef.mcap"
    (folder_of(copy.log) / f"{name}.part").write_bytes(whole[: int(0.8 * len(whole))])
    report, history = verify(copy.log), History(None, copy.log)
    assert report.ok and report.files.unsealed == 1
    assert history.playback(name)["state"] == "unsealed" and len(history.playback(name)["frames"]) > 1
    async with Bench(copy.folder).running():
        pass
    report, record = verify(copy.log), recordings_in(copy.folder)[-1]
    assert report.ok and (report.files.sound, report.files.unsealed) == (6, 0)
    assert (record["file"], record["plan_id"]) == (name, story.plan_ids["place"]) and record["unfinished"]


async def test_a_guard_that_is_killed_in_a_motion_leaves_that_motion_to_be_played():
    with Stack(EMBEDDED, sim_speed=1) as stack:
        log = stack.state_dir / "audit.jsonl"
        async with stack.connect() as agent:
            plan = await agent.plan_joint(0, 0.5, velocity_scaling=0.05)
            call = agent.start("execute_plan", plan_id=plan["plan_id"])
            await eventually(lambda: stack.sim.send("state")["positions_rad"][0] > 0.15)
            os.kill(stack.guard.pid, signal.SIGKILL)
            await asyncio.gather(call, return_exceptions=True)
        (row,) = History(None, log).page("", "")["rows"]
        assert verify(log).ok and (row["state"], row["plan_id"]) == ("unsealed", plan["plan_id"])
        assert Recording.read(folder_of(log) / f"{row['file']}.part").positions_rad.values[-1, 0] > 0.05


@pytest.mark.parametrize("robot", ["fr3", "ur5e"])
async def test_a_skill_and_another_arm_are_played_exported_and_judged(tmp_path, robot, capsys):
    base, changes = (
        share_folder() / "config" / f"{robot}.yaml",
        {"skills": {"insert": INSERT}} if robot == "fr3" else {},
    )
    async with Bench(tmp_path / "state", changes, speed=4, base_policy=base).running() as bench:
        if changes:
            call = await ACTUATIONS["skill"].start(bench)
            await bench.call("stop_motion")
            await call
        else:
            await move(bench)
    (record,), log = recordings_in(bench.folder), bench.folder / "audit.jsonl"
    played = History(None, log).playback(record["file"])
    assert played["frames"] and played["force"]["limits"][0][1] == (
        INSERT["max_force_n"] if changes else bench.policy.force.max_contact_force_n
    )
    assert main(["audit", "export", str(log), "--mcap", str(tmp_path / "a.mcap")]) == 0
    assert main(["check", str(write_policy(tmp_path / "p.yaml", changes, base)), "--against", str(log)]) == 0
    assert ": 1 the same." in capsys.readouterr().out


async def test_the_cap_drops_the_oldest_recordings_and_no_record_and_verify_tells_that_from_removal(copy, capsys):
    kept_before, log_before = recordings_in(copy.folder), copy.log.read_bytes()
    copy.file("pick").unlink()
    filler = "21000101T000000000Z-000000.mcap"
    (folder_of(copy.log) / filler).write_bytes(bytes(1_000_000 - sum(each["bytes"] for each in kept_before[2:])))
    async with Bench(copy.folder, {"recording.max_disk_mb": 1}).running():
        pass
    left = sorted(path.name for path in folder_of(copy.log).glob("*.mcap"))
    assert left == [*(each["file"] for each in kept_before[2:]), filler] and copy.log.read_bytes().startswith(
        log_before
    )
    assert verify_command(copy.log) == 1
    output = capsys.readouterr().out
    assert f"{kept_before[0]['file']} was removed" in output and kept_before[1]["file"] not in output
    assert "1 recording(s) were dropped by the guard" in output and "1 recording(s) in the folder are not" in output


async def test_a_flood_of_pictures_pushes_out_pictures_and_no_motion(copy, monkeypatch):
    monkeypatch.setattr(writing_thread, "PICTURES_WAIT_BYTES", 100_000)
    async with Bench(copy.folder, {"recording.max_disk_mb": 1}).running() as bench:
        picture = await bench.call("camera_snapshot", topic=CAMERA)
        noise = base64.b64encode(np.random.default_rng(0).bytes(120_000)).decode()
        for _ in range(20):
            bench.guard.context.recorder.note(None, Snapshot(**picture | {"image_base64": noise}))
    report, paths = verify(copy.log), list(folder_of(copy.log).glob("*.mcap"))
    assert report.ok and report.files.dropped > 10 and sum(path.stat().st_size for path in paths) <= 1_000_000
    assert all(copy.file(name).exists() for name in copy.plan_ids)


async def test_a_disk_that_hangs_holds_up_no_motion_and_no_stop_and_the_loss_is_recorded(tmp_path, monkeypatch):
    answers, flush = threading.Event(), BagWriter.flush
    monkeypatch.setattr(BagWriter, "flush", lambda self: answers.wait(30) and flush(self))
    monkeypatch.setattr(writing_thread, "MAX_WAITING_BYTES", 70_000)
    async with Bench(tmp_path, speed=4).running() as bench:
        call = bench.start(
            bench.call("execute_plan", plan_id=(await bench.plan(0.5, velocity_scaling=0.02))["plan_id"])
        )
        await eventually(lambda: bench.sim("state")["positions_rad"][0] > 0.05)
        assert (await bench.call("stop_motion"))["ok"] and (await call)["status"] == "aborted"
        await move(bench)
        assert not bench.sim("state")["moving"] and recordings_in(tmp_path) == []
        answers.set()
    assert recordings_in(tmp_path)[0]["lost_samples"] > 0
    assert "too much was waiting" in events(tmp_path, "recording_failed")[0]["reason"]
    assert verify(tmp_path / "audit.jsonl").ok


async def test_recordings_leave_the_last_space_to_the_log_and_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "LEAST_FREE_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    async with Bench(tmp_path).running() as bench:
        await move(bench)
        await eventually(lambda: [each for each in events(tmp_path, "recording_failed") if "plan_id" in each])
        assert "left to the audit log" in bench.guard.context.recorder.problem
        monkeypatch.undo()
        await move(bench)
        await eventually(lambda: bench.guard.context.recorder.problem is None)
    report = verify(tmp_path / "audit.jsonl")
    assert report.ok and (report.files.sound, report.files.setups) == (1, 1)


async def test_a_grasp_that_finds_nothing_is_not_recorded_as_a_success(tmp_path):
    async with Bench(tmp_path).running() as bench:
        assert not (await bench.call("gripper_grasp", width_m=0.04, force_n=20))["ok"]
    (record,) = recordings_in(tmp_path)
    assert record["result"] == "error" and record["cause"].startswith("not holding")


async def test_a_fault_in_the_recorder_fails_no_call(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recorder, "asks_before_moving", lambda *_, **__: 1 / 0)
    async with Bench(tmp_path).running() as bench:
        await move(bench)
    assert "ZeroDivisionError" in events(tmp_path, "recording_failed")[0]["reason"]


@pytest.mark.parametrize(("key", "kept"), [("recording.enabled", []), ("recording.pictures", [0])])
async def test_the_policy_can_switch_it_off_or_leave_out_pictures(tmp_path, key, kept):
    async with Bench(tmp_path, {key: False}).running() as bench:
        await bench.call("camera_snapshot", topic=CAMERA)
        await move(bench)
    assert [record["pictures"] for record in recordings_in(tmp_path)] == kept
    assert folder_of(tmp_path / "audit.jsonl").exists() == bool(kept)


async def test_a_state_folder_from_before_recordings_opens_whole(path, install):
    install("before-recordings")
    before = path.read_bytes()
    assert verify(path).ok and History(None, path).page("", "")["rows"] == []
    async with Bench(path.parent).running() as bench:
        assert (await bench.call("get_safety_status"))["reason"] == "done for today"
        await bench.answered("reset_estop", "approved")
        await move(bench)
    report = verify(path)
    assert path.read_bytes().startswith(before) and report.ok and report.records > 45 and report.files.sound == 1
