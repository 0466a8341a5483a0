"""The console's process and the guard's operator socket, without a browser."""

import asyncio
import json
import resource
import socket
import stat

import numpy as np
import psutil
import pytest

from armguard_mcp.errors import ArmguardError
from support.agent import eventually, text_of
from support.raw_client import idle_connections
from support.stack import EMBEDDED, Stack

pytestmark = pytest.mark.anyio

CALLS = ("live", "leave", "cell", "plan", "answer", "withdraw", "estop", "reset_prompt", "reset")


async def live(console, until=lambda frame: True):
    async def frame_if_ready():
        frame = await asyncio.to_thread(console.api, "live", page="test")
        return "lost" not in frame and until(frame) and frame

    return await eventually(frame_if_ready, 30)


async def ask(agent, console, by_rad=0.1):
    """Request a motion, and return its call with the body that would approve it."""
    await live(console)
    call = agent.start("execute_plan", plan_id=(await agent.plan_joint(0, by_rad))["plan_id"])
    (prompt,) = (await live(console, lambda frame: frame["prompts"]))["prompts"]
    return call, {"challenge_id": prompt["challenge_id"], "approve": True, "operator": "tester"}


async def test_a_missing_or_wrong_token_and_a_foreign_origin_or_host_change_nothing(stack, console, agent):
    call, approval = await ask(agent, console)
    port = console.origin.rpartition(":")[2]
    refusals = [
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": f"Bearer {console.token[:-1]}"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Authorization": None, "Cookie": f"token={console.token}"}, 401),
        ({"Origin": "https://foreign.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": f"foreign.example:{port}", "Origin": f"http://foreign.example:{port}"}, 421),
        ({"Host": f"127.0.0.1.foreign.example:{port}"}, 421),
    ]
    for headers, status in refusals:
        assert {console.request(f"/api/{name}", approval, **headers)[0] for name in CALLS} == {status}, headers
    assert console.request(f"/api/answer?token={console.token}", approval, Authorization=None)[0] == 401
    assert console.request("/", Host="foreign.example")[0] == 421
    assert stack.commands() == [] and not stack.status()["estopped"]

    assert console.request("/api/answer", approval, Origin=console.origin)[0] == 200
    assert (await call).structured_content["status"] == "completed"


async def test_a_replayed_approval_approves_nothing(stack, console, agent):
    call, approval = await ask(agent, console)
    console.api("answer", **approval)
    await call
    call, fresh = await ask(agent, console)
    status, _, reply = console.request("/api/answer", approval)
    assert status == 409 and b"no longer open" in reply
    console.api("answer", **fresh | {"approve": False})
    assert console.request("/api/answer", fresh)[0] == 409
    assert "declined" in text_of(await call) and len(stack.commands("goal")) == 1


async def test_an_approval_needs_a_true_and_a_name_but_a_stop_takes_any_body(stack, console, agent):
    call, approval = await ask(agent, console)
    changes = [{"approve": "true"}, {"approve": 1}, {"operator": " "}, {"operator": "\x1b\u200b"}, {"operator": None}]
    for body in (*(approval | change for change in changes), b"{", b"[]", b"\xff"):
        assert console.request("/api/answer", body)[0] == 409, body
    assert console.request("/api/answer", approval | {"operator": "x" * 20_000})[0] == 413
    assert stack.commands() == []

    for body in (b"", b"[" * 9000, {"operator": "\ud800"}, {"operator": [1]}):
        assert console.request("/api/estop", body)[0] == 200 and stack.status()["estopped"]
        stack.reset_latch()
    assert (await call).is_error and stack.commands("goal") == []


async def test_a_reset_is_refused_once_a_newer_estop_has_come(stack, console):
    console.api("estop")
    shown = console.api("reset_prompt")
    console.api("estop")
    assert console.request("/api/reset", {"estop_event": shown["estop_event"], "operator": "tester"})[0] == 409
    assert stack.status()["estopped"]


async def test_the_page_is_confined_and_nothing_else_is_served(console):
    status, headers, page = console.request("/", Authorization=None)
    policy = headers["Content-Security-Policy"]
    assert status == 200 and console.token.encode() not in page
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert headers["X-Frame-Options"] == "DENY" and "Access-Control-Allow-Origin" not in headers
    assert {console.request(path)[0] for path in ("/../app.py", "/%2e%2e/app.py", "/console.token")} == {404}
    listening = [c.laddr.ip for c in psutil.Process(console.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


async def test_what_is_drawn_is_where_the_simulated_arm_is_and_will_be(stack, console, agent):
    stack.sim.send("place", positions_rad=[0.3, -0.2, 0.1, -2.0, 0.2, 1.9, 0.5])
    await stack.sees_arm()
    cell = console.api("cell")
    frame = await live(console, lambda frame: "posture" in frame)
    assert frame["posture"]["tcp_m"] == pytest.approx(stack.sim.send("state")["tcp_position_m"], abs=1e-3)
    assert len(frame["posture"]["poses"]) == len(cell["parts"]) == 12  # the last is what the hand holds
    assert not any(frame["posture"]["poses"][-1])

    plan = await agent.ok("plan_to_pose", position={"x": 0.47, "y": -0.3, "z": 0.2})
    drawn = console.api("plan", plan_id=plan["plan_id"])
    assert drawn["steps"][0]["path_m"][-3:] == pytest.approx([0.47, -0.3, 0.2], abs=1e-3)
    gap_m = np.linalg.norm(np.subtract(*np.reshape(drawn["closest"]["line_m"], (2, 3))))
    assert gap_m == pytest.approx(plan["clearance"]["distance_m"], abs=0.005)


async def test_objects_are_drawn_and_a_held_one_goes_with_the_hand(start_console):
    def centre_m(pose):
        return np.reshape(pose, (3, 4))[:, 3]

    post = {"name": "post", "min": [0.39, -0.31, 0.0], "max": [0.41, -0.29, 0.2]}
    policy = {"approval.mode": "never", "workspace.keep_out": [post]}
    with Stack(EMBEDDED, policy) as stack, start_console(stack) as console:
        async with stack.connect() as agent:
            pick = await agent.ok("plan_pick", object="red_cube")
            red_m = stack.sim.send("state")["objects"]["red_cube"]["position_m"]
            console.api("cell")
            shown = (await live(console, lambda frame: "posture" in frame))["posture"]["objects"]
            assert centre_m({each["name"]: each["pose"] for each in shown}["red_cube"]) == pytest.approx(
                red_m, abs=1e-3
            )
            *before, lift = console.api("plan", plan_id=pick["plan_id"])["steps"]
            assert before and not any(any(step["postures"][-1][-1]) for step in before)
            assert centre_m(lift["postures"][0][-1]) == pytest.approx(red_m, abs=2e-3)

            await agent.ok("execute_plan", plan_id=pick["plan_id"])
            posture = (await live(console, lambda frame: frame["held"] and not frame["progress"]))["posture"]
            assert centre_m(posture["poses"][-1]) == pytest.approx(centre_m(lift["postures"][-1][-1]), abs=5e-3)
            assert "red_cube" not in [each["name"] for each in posture["objects"]]

            over = await agent.ok("plan_to_pose", position={"x": 0.4, "y": -0.3, "z": 0.245})
            place = await agent.ok("plan_place", position={"x": 0.5, "y": 0.14, "z": 0.035})
            for plan, side in ((over, "link"), (place, "zone")):
                closest = console.api("plan", plan_id=plan["plan_id"])["closest"]
                assert "red_cube" in closest[side]
                gap_m = np.linalg.norm(np.subtract(*np.reshape(closest["line_m"], (2, 3))))
                assert gap_m == pytest.approx(closest["distance_m"], abs=0.005)


async def test_a_page_that_stops_asking_stops_being_an_operator(console, operator_is_attached):
    async def is_detached():
        return not await operator_is_attached()

    await live(console)
    assert await operator_is_attached()
    await eventually(is_detached, 30)


async def test_large_records_reach_an_attached_operator_cut_short(stack, agent):
    await agent.call("plan_to_joints", **{f"key{index}": "x" * 1500 for index in range(20)})
    with stack.desk.attach() as stream, stream.makefile("rb") as lines:
        records = (record for line in lines for record in json.loads(line)["audit"])
        brief = next(record for record in records if "key0" in record.get("args", ""))
    assert len(json.dumps(brief)) < 1500


async def test_the_socket_names_a_bad_request_and_goes_on(stack):
    for op, fields in (("approve_all", {}), ("plan", {"plan_id": "none"}), ("reset", {"estop_event": 1})):
        with pytest.raises(ArmguardError, match=r"bad request|unknown plan"):
            stack.desk.ask(op, **fields)
    assert stack.status()["guard_state"] == "active"


async def test_the_token_stays_in_owner_only_files_and_out_of_logs(stack, console, armguard, terminal, tmp_path):
    for name in ("console.token", "console.html"):
        assert stat.S_IMODE((stack.state_dir / name).stat().st_mode) == 0o600
    assert armguard("console", "--state-dir", stack.state_dir, "--link").stdout == console.link + "\n"

    launched = terminal("console", "--state-dir", stack.state_dir, "--no-browser")  # launch can emulate a terminal
    await launched.expect("--link")
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/part && mv {tmp_path}/part {tmp_path}/opened\n')
    browser.chmod(0o700)
    await terminal("console", "--state-dir", stack.state_dir, env={"BROWSER": str(browser)}).expect(console.link)
    await eventually((tmp_path / "opened").exists, 30)
    assert (tmp_path / "opened").read_text().strip() == (stack.state_dir / "console.html").as_uri()
    assert console.token not in f"{launched.output}{console.process.log}{stack.audit()}"


async def test_a_console_starts_before_its_guard_and_its_token_ends_with_it(stack, start_console, armguard, tmp_path):
    folder = tmp_path / "not yet"
    with start_console(stack, folder) as first:
        await eventually(lambda: "No guard is running" in first.api("live")["lost"])
        first.process.popen.kill()
        first.process.wait()
    assert "no console is serving" in armguard("console", "--state-dir", folder, "--link").stderr
    with start_console(stack, folder) as second:
        assert second.request("/api/live", {}, Authorization=f"Bearer {first.token}")[0] == 401
        assert second.process.end() == 0
    assert not (folder / "console.token").exists()


def test_a_port_that_is_taken_is_named(armguard, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = armguard("console", "--state-dir", tmp_path, "--port", port, "--no-browser")
    assert result.returncode == 2 and f"127.0.0.1:{port}: Address already in use" in result.stderr


async def test_idle_connections_do_not_keep_a_stop_out(stack, console):
    await live(console)
    psutil.Process(console.process.pid).rlimit(resource.RLIMIT_NOFILE, (256, 256))
    with idle_connections(("127.0.0.1", int(console.origin.rpartition(":")[2])), 300):
        assert (await asyncio.to_thread(console.request, "/api/estop", {}))[0] == 200
    assert stack.status()["estopped"]
