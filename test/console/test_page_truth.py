"""The page and `armguard status` tell what runs, what is held and what is approved, on screens of every size."""

import asyncio
import re

import pytest

from support.actuations import INSERT as ANY_INSERT
from support.agent import Human, eventually, text_of
from support.stack import EMBEDDED, ROS, Stack

expect = pytest.importorskip("playwright.async_api", reason="playwright is not installed").expect
pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

GIVE_UP_N = {"give_up_n": {"field": "command.max_effort", "min": 8, "max": 8}}
INSERT = ANY_INSERT | {"arguments": ANY_INSERT["arguments"] | GIVE_UP_N}


@pytest.fixture(scope="module")
def running_stack():
    with Stack(EMBEDDED, {"approval.mode": "always", "skills": {"insert": INSERT}}, sim_speed=1.0) as stack:
        yield stack


@pytest.fixture
async def page(stack, console, open_page):
    page = await open_page(console.link)
    await expect(page.locator("#state")).to_have_text("READY")
    await page.fill("#operator", "ada")
    return page


async def ask(agent, page, by_rad=0.2):
    plan = await agent.plan_joint(0, by_rad)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await expect(page.locator("#card")).to_contain_text(plan["plan_id"])
    return plan, call


async def shows_others_motion_and_an_inactive_controller(stack, page, armguard):
    async def status():
        return (await asyncio.to_thread(armguard, "status", "--state-dir", stack.state_dir)).stdout

    stack.sim.send("foreign_goal", positions_rad=[2.0, *stack.policy.robot.home_joint_positions[1:]], duration_s=40)
    await expect(page.locator("#state")).to_have_text("MOVED BY OTHERS")
    assert re.search(r"motion: +a motion that the guard did not command, and does not watch", await status())
    stack.desk.ask("stop")
    await expect(page.locator("#state")).to_have_text("READY")

    name = stack.desk.ask("status")["controller"]["name"]
    stack.sim.send("foreign_switch", deactivate=[name])
    await expect(page.locator("#state")).to_have_text("CONTROLLER INACTIVE")
    assert f"{name} is inactive" in await status()


async def test_another_clients_motion_and_an_inactive_controller_are_not_ready(stack, page, armguard):
    await shows_others_motion_and_an_inactive_controller(stack, page, armguard)


async def test_on_ros_the_page_tells_the_same_and_its_stop_outlasts_the_guard(start_console, open_page, armguard):
    pytest.importorskip("rclpy", reason="ROS is not sourced")
    with Stack(ROS, sim_speed=1.0) as stack, start_console(stack) as console:
        page = await open_page(console.link)
        await expect(page.locator("#scene")).to_contain_text("objects, current")
        await shows_others_motion_and_an_inactive_controller(stack, page, armguard)
        stack.guard.end()
        await page.click("#stop")
        await expect(page.locator("#stop-failure")).to_contain_text("The stop is kept")
        stack.revive()
        assert stack.status()["estopped"]
        await expect(page.locator("#state-detail")).to_contain_text("stopped from the console")


async def test_a_skill_and_the_fingers_show_while_they_run_with_what_is_not_watched(stack, page):
    async with stack.connect(Human()) as agent:
        for tool, arguments, word in (
            ("gripper_move", {"width_m": 0.0, "speed_mps": 0.01}, "FINGERS MOVING"),
            ("insert", {"depth_m": 0.1}, "MOVING"),
        ):
            call = agent.start(tool, **arguments)
            await expect(page.locator("#state")).to_have_text(word)
            await expect(page.locator("#running")).to_contain_text(tool)
            if tool == "insert":
                await expect(page.locator("#notices")).to_contain_text("does not know where a skill will take the arm")
            await agent.ok("stop_motion")
            await call
            await expect(page.locator("#running")).to_have_text("nothing")


async def test_the_scene_is_followed_without_a_plan_and_the_hand_is_put_in_words(stack, console, page):
    def drawn_z_m():
        frame = console.api("live", page="test")
        return {each["name"]: each["position_m"][2] for each in frame.get("objects", [])}

    await eventually(lambda: "red_cube" in drawn_z_m())
    count = len(drawn_z_m())
    await expect(page.locator("#scene")).to_have_text(f"{count} objects, current")
    await expect(page.locator("#hand")).to_contain_text("empty")
    stack.sim.send("remove_object", name="blue_cube")
    await expect(page.locator("#scene")).to_contain_text(f"{count - 1} object")
    assert "blue_cube" not in drawn_z_m()

    lying_z_m = drawn_z_m()["red_cube"]
    async with stack.connect(Human()) as agent:
        await agent.execute(await agent.ok("plan_pick", object="red_cube"))
        await expect(page.locator("#hand")).to_contain_text('holds object "red_cube"')
        await agent.ok("gripper_move", width_m=0.08)
    await expect(page.locator("#hand")).to_contain_text("empty")
    await eventually(lambda: drawn_z_m().get("red_cube") == pytest.approx(lying_z_m, abs=0.002))


async def test_a_controller_that_was_handed_over_is_not_ready(stack, page):
    own = stack.desk.ask("status")["controller"]["name"]
    other = next(name for name in stack.policy.controllers.allowlist if name != own and "broadcaster" not in name)
    async with stack.connect(Human()) as agent:
        await agent.ok("switch_controllers", activate=[other], deactivate=[own])
    await expect(page.locator("#state")).to_have_text("HANDED OVER")
    await expect(page.locator("#state-detail")).to_contain_text("has the arm, for other clients")
    await expect(page.locator("#controller")).to_have_text(f"{own} is inactive")


async def test_an_unused_approval_is_shown_and_can_be_withdrawn(stack, agent, page):
    goal_rad = [1.0, *stack.policy.robot.home_joint_positions[1:]]
    quick = await agent.ok("plan_to_joints", joint_positions=goal_rad, velocity_scaling=0.02)
    plan = await agent.ok("plan_to_joints", joint_positions=goal_rad, velocity_scaling=0.02 * quick["duration_s"] / 80)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await expect(page.locator("#card")).to_contain_text(plan["plan_id"])
    await page.click("#approve")
    assert "call again" in text_of(await call).lower()
    await expect(page.locator("#state")).to_have_text("APPROVED")
    await expect(page.locator("#approved")).to_contain_text(plan["plan_id"])
    await page.click("#approved button")
    await expect(page.locator("#approved li")).to_have_count(0)
    assert "declined" in await agent.refused(plan)
    assert stack.commands() == [] and stack.status()["every_motion_asks"]


async def test_a_request_whose_facts_no_longer_hold_is_withdrawn(stack, agent, page):
    _, call = await ask(agent, page)
    stack.sim.send("remove_object", name="red_cube")
    await expect(page.locator("#card")).to_be_hidden()
    assert "has come or gone" in text_of(await call)

    call = agent.start("insert", depth_m=0.05)
    await expect(page.locator("#card")).to_contain_text("Skill insert")
    stack.sim.send("nudge", joint=1, by_rad=0.05)
    await expect(page.locator("#card")).to_be_hidden()
    assert "the arm has moved" in text_of(await call) and stack.commands() == []


async def test_the_operator_who_stopped_the_arm_stays_named_and_the_log_is_in_words_and_utc(stack, agent, page):
    await agent.plan_joint(0, 0.25)
    await page.click("#stop")
    await expect(page.locator("#state")).to_have_text("E-STOP LATCHED")
    await agent.ok("estop", reason="all is well")
    detail = page.locator("#state-detail")
    await expect(detail).to_contain_text("Stopped by an operator, then the agent")
    await expect(detail).to_contain_text('By an operator: "ada: stopped from the console"')

    records = page.locator("#records")
    await expect(records).to_contain_text("joint_positions: (0.25, ")
    assert not re.search(r"\{'|\['|\bTrue\b|\bNone\b", await records.text_content())
    stop = (await eventually(lambda: [r for r in stack.audit("estop") if r.get("operator") == "ada"]))[-1]
    row = records.locator("li", has_text="stopped from the console").first
    await expect(row.locator("time")).to_have_text(f"{stop['ts'][11:19]}Z")


@pytest.mark.parametrize("size", [(844, 390), (1024, 700), (390, 844)], ids=str)
async def test_approve_waits_until_every_fact_has_been_in_sight(agent, page, size):
    await page.set_viewport_size({"width": size[0], "height": size[1]})
    await page.evaluate("document.getElementById('card-lines').style.fontSize = '20px'")
    _, call = await ask(agent, page)
    timing = page.locator("#card-timing")
    for _ in range(2):  # longer than the button's own delay
        await expect(timing).not_to_have_text(await timing.text_content())
    await expect(page.locator("#hint")).to_contain_text("has not been in sight")
    assert await page.is_disabled("#approve")

    for line in await page.locator("#card-title, #card-lines > p").all():
        await line.evaluate(
            "line => { line.scrollIntoView({block: 'center'}); return new Promise(requestAnimationFrame) }"
        )
    await expect(page.locator("#approve")).to_be_enabled()
    await expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
    await agent.ok("stop_motion")
    await call


async def test_pinch_zoom_cannot_hide_stop(stack, page):
    await page.set_viewport_size({"width": 390, "height": 844})
    browser = await page.context.new_cdp_session(page)
    await browser.send("Emulation.setPageScaleFactor", {"pageScaleFactor": 3})
    await expect(page.locator("#stop")).to_have_class("floating")
    left, top, right, bottom = await page.evaluate(
        """() => {
          const at = document.getElementById("stop").getBoundingClientRect(), view = visualViewport;
          const [x, y] = [view.offsetLeft, view.offsetTop];
          return [at.left - x, at.top - y, at.right - x, at.bottom - y].map((side) => side * view.scale);
        }"""
    )
    assert 0 <= left < right - 100 and right <= 390 and 0 <= top < bottom - 60 and bottom <= 844
    await page.mouse.click((left + right) / 6, (top + bottom) / 6)
    await eventually(lambda: stack.status()["estopped"])
