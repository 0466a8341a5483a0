"""A stop given while the guard is down is in force, with its record, before the guard can move again."""

import pytest

from support.agent import Human, eventually

pytestmark = pytest.mark.anyio


async def assert_latched_from_the_start(stack, *words):
    stack.revive()
    status = stack.status()
    assert status["estopped"] and status["reason_source"] == "operator"
    async with stack.connect(Human()) as agent:
        assert (await agent.start("gripper_move", width_m=0.02)).is_error
    assert stack.commands("goal", "gripper") == []

    def since_start():
        records = stack.audit()
        return records[max(i for i, record in enumerate(records) if record["event"] == "server_start") :]

    await eventually(lambda: any(record.get("state") == "active" for record in since_start()))
    records = since_start()
    before_service = records[: next(i for i, record in enumerate(records) if record.get("state") == "active")]
    stops = [record for record in before_service if record["event"] == "estop"]
    assert len(stops) == len(words) and all(word in stop["reason"] for word, stop in zip(words, stops, strict=True))
    return stops


async def test_stops_from_the_command_and_the_console_wait_for_the_guard_and_count_once(stack, console, armguard):
    stack.guard.end()
    result = armguard("estop", "hand in cell", "--operator", "ada", "--state-dir", stack.state_dir)
    assert result.returncode == 2 and "UNCONFIRMED" in result.stderr and "The stop is kept" in result.stderr
    status, _, reply = console.request("/api/estop", {"operator": "bob"})
    assert status == 409 and b"The stop is kept" in reply
    stops = await assert_latched_from_the_start(stack, "hand in cell", "stopped from the console")
    assert [stop["operator"] for stop in stops] == ["ada", "bob"] and stops[0]["given_at"] < stops[0]["ts"]

    await eventually(lambda: not list(stack.state_dir.glob("estop-*")))
    stack.reset_latch()
    stack.guard.end()
    stack.revive()
    assert not stack.status()["estopped"]


async def test_with_no_folder_named_a_stop_is_left_for_a_launched_guard_that_is_down(stack, armguard, tmp_path):
    links = tmp_path / ".local" / "state" / "armguard" / "launched"
    links.mkdir(parents=True)
    (links / "cell").symlink_to(stack.state_dir)
    stack.guard.end()
    result = armguard("estop", "smoke", env={"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)})
    assert result.returncode == 2 and "The stop is kept" in result.stderr
    (stack.state_dir / "estop-9.pending").touch()  # all that a full disk lets through
    await assert_latched_from_the_start(stack, "smoke", "could not be read")


def test_a_stop_that_cannot_be_left_says_so(armguard, tmp_path):
    result = armguard("estop", "--state-dir", tmp_path / "mistyped")
    assert result.returncode == 2 and "could not be left" in result.stderr
