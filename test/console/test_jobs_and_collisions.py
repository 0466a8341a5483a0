"""An approved job, and the remembered collisions and objects: in the page, the commands, the summary, the playback."""

import asyncio

import pytest

from armguard_mcp.console.history import History
from support.agent import Human, eventually, point
from support.stack import EMBEDDED, Stack

expect = pytest.importorskip("playwright.async_api", reason="playwright is not installed").expect
pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

HOSTILE = "tidy <img src=x>\x1b[2J\nRegion of the tool: (0, 0, 0) to (0, 0, 0) m"
JOB = {"region": {"min": point(-5, -0.4, 0.1), "max": point(0.6, 0.4, 0.6)}, "duration_s": 120, "summary": HOSTILE}
ZONES = {
    "workspace.keep_out": [{"name": "aisle", "min": [0.9, -0.6, 0.0], "max": [1.2, 0.6, 1.0], "people": True}],
    "workspace.slow_zones": [{"name": "glassware", "center": [0.3, 0.0, 0.3], "radius": 0.12, "max_force_n": 15.0}],
}


@pytest.fixture(scope="module")
def running_stack():
    with Stack(EMBEDDED, ZONES, sim_speed=2.0) as stack:
        yield stack


@pytest.fixture
def command(stack, armguard):
    return lambda *arguments: asyncio.to_thread(armguard, *arguments, "--state-dir", stack.state_dir)


async def collide(stack):
    stack.sim.send("obstacle", min_m=[0.2, -0.1, 0.0], max_m=[0.45, 0.1, 0.45], stiffness_n_per_m=50_000)
    async with stack.connect(Human()) as agent:
        assert "FORCE_LIMIT" in await agent.refused(await agent.plan_by(z=-0.1, straight=True))
    return await eventually(lambda: stack.status()["past_collisions"])


async def test_a_job_is_shown_before_and_after_its_approval_and_ending_it_stops_its_motion(
    stack, agent, console, open_page, command
):
    page = await open_page(console.link, webgl=True)
    await page.fill("#operator", "ada")
    for name in ("aisle (people, ", "glassware (15 N)"):
        await expect(page.locator("#labels")).to_contain_text(name)
    call = agent.start("request_job", **JOB)
    await expect(page.locator("#card-lines .why")).to_contain_text("large motions in a region")
    await expect(page.locator("#labels .region")).to_have_text("requested")
    await page.click("#approve")
    assert not (await call).is_error
    await expect(page.locator("#state")).to_have_text("JOB APPROVED")
    await expect(page.locator("#labels .region")).to_have_text("job")
    await expect(page.locator("#job-words")).to_contain_text("tidy <img src=x>")
    low_x_m = stack.policy.workspace.box.min[0]
    await expect(page.locator("#job-region")).to_have_text(f"({low_x_m:.2f}, -0.40, 0.10) to (0.60, 0.40, 0.60) m")
    status = (await command("status")).stdout
    assert " s left" in status and 'job (unverified): "tidy' in status and "\x1b" not in status

    plan = await agent.plan_joint(0, 0.9, velocity_scaling=0.02)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await stack.until_moving()
    await page.click("#end-job")
    assert (await call).structured_content["status"] == "aborted"
    assert (await stack.until_still())["positions_rad"][0] < 0.8
    await expect(page.locator("#job")).to_be_hidden()
    (record,) = await eventually(lambda: [r for r in stack.audit("recording") if r.get("plan_id") == plan["plan_id"]])
    assert History(stack.desk, None).playback(record["file"])["job_region_m"][1] == [0.6, 0.4, 0.6]
    summary = (await command("audit", "summary")).stdout
    assert '1 motion(s); ended: by "ada"' in summary and "under the job" in summary


async def test_a_terminal_ends_a_job_and_its_countdown_is_no_news(stack, command, terminal):
    watch = terminal("watch", "--operator", "ada", "--state-dir", stack.state_dir)
    await watch.expect("not latched")
    async with stack.connect(Human()) as agent:
        await agent.ok("request_job", **JOB)
        await watch.expect("job (unverified)")
        await eventually(lambda: stack.desk.ask("status")["job"]["left_s"] <= 116)
        watch.type("end-job\n")
        await watch.expect("No job runs now")
        assert stack.status()["job"] is None and b"117 s left" not in watch.output
        await agent.ok("request_job", **JOB)
        assert "The job is ended" in (await command("end-job")).stdout and stack.status()["job"] is None
    assert (await command("end-job")).stdout == "No job is running.\n"


async def test_the_page_clears_collisions_only_for_someone_named_who_has_checked(stack, console, open_page, command):
    page = await open_page(console.link, webgl=True)
    async with stack.connect(Human()) as agent:
        plan = await agent.plan_by(z=-0.1, straight=True, velocity_scaling=0.005)
        call = agent.start("execute_plan", plan_id=plan["plan_id"])
        await expect(page.locator("#force output")).to_contain_text("of 15 N")  # the slow zone's limit
        await agent.ok("stop_motion")
        await call
    (place,) = await collide(stack)
    await expect(page.locator("#places")).to_have_text(place)
    await expect(page.locator("#labels .hit")).to_have_count(1)
    await page.check("#places-checked")
    await expect(page.locator("#forget-hint")).to_contain_text("Enter your name")
    await expect(page.locator("#forget")).to_be_disabled()
    await page.fill("#operator", "ada")
    await page.click("#forget")
    await expect(page.locator("#collisions")).to_be_hidden()
    assert stack.status()["past_collisions"] == []
    assert 'remembered 1, cleared by "ada" 1' in (await command("audit", "summary")).stdout
    played = History(stack.desk, None).playback(stack.audit("recording")[-1]["file"])
    assert [limit_n for _, limit_n in played["force"]["limits"]] == [15.0]


async def test_forget_collisions_takes_only_a_yes_typed_for_the_places_shown(stack, command, terminal):
    (place,) = await collide(stack)
    assert place in (await command("status")).stdout
    assert (await command("forget-collisions", "--operator", "ada")).returncode == 2
    for answer, told, left in (("\n", "Not forgotten", [place]), ("yes\n", "1 collision(s) forgotten", [])):
        asking = terminal("forget-collisions", "--operator", "ada", "--state-dir", stack.state_dir)
        await asking.expect(place)
        await asking.expect("Type yes")
        asking.type(answer)
        await asking.expect(told)
        assert stack.status()["past_collisions"] == left


async def test_forget_objects_shows_them_and_takes_a_typed_yes(stack, agent, command, terminal, armguard):
    assert "No object is remembered" in (await command("forget-objects", "--operator", "ada")).stdout
    await agent.ok("declare_object", name="mine", position=point(0.3, -0.3, 0.025), size=point(0.05, 0.05, 0.05))
    asking = terminal("forget-objects", "--operator", "ada", "--state-dir", stack.state_dir)
    await asking.expect('declared object "mine" at (0.3, -0.3, 0.025) m')
    await asking.expect("Type yes")
    asking.type("yes\n")
    await asking.expect("1 object(s) forgotten")
    assert "mine" not in [each["name"] for each in (await agent.ok("list_objects"))["objects"]]
    assert (
        "objects cleared by an operator"
        in (await asyncio.to_thread(armguard, "audit", "summary", stack.state_dir)).stdout
    )
