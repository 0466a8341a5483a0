"""The console in a real browser. Motion is judged by what the simulated robot received and did."""

import io
import signal

import numpy as np
import pytest
from PIL import Image

from support.agent import eventually, text_of
from support.stack import EMBEDDED, Stack

expect = pytest.importorskip("playwright.async_api", reason="playwright is not installed").expect
pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

HOSTILE = '<img src=x onerror="document.title=1"><script>alert(1)</script>\x1b[2J\u202e'


@pytest.fixture
async def page(stack, console, open_page):
    page = await open_page(console.link)
    await expect(page.locator("#state")).to_have_text("READY")
    return page


async def ask(agent, page, by_rad, **options):
    """Request a motion, and return it with its call once the page shows it."""
    plan = await agent.plan_joint(0, by_rad, **options)
    call = agent.start("execute_plan", plan_id=plan["plan_id"])
    await expect(page.locator("#card")).to_contain_text(plan["plan_id"])
    return plan, call


async def approve(page):
    await page.mouse.move(0, 0)
    await page.click("#approve")


def turned_rad(stack):
    return stack.sim.send("state")["positions_rad"][0]


async def test_an_operator_approves_one_plan_denies_another_and_stops_a_third(stack, agent, page):
    await expect(page.locator("#view-notice")).to_contain_text("No 3D view")
    _, call = await ask(agent, page, 0.2)
    await expect(page.locator("#hint")).to_contain_text("Enter your name")
    await expect(page.locator("#approve")).to_be_disabled()
    await page.fill("#operator", "tester")
    assert stack.commands() == []
    await approve(page)
    assert (await call).structured_content["status"] == "completed"
    assert len(stack.commands("goal")) == 1 and turned_rad(stack) == pytest.approx(0.2, abs=0.005)

    _, call = await ask(agent, page, -0.4)
    await page.click("#deny")
    assert "a human declined" in text_of(await call)
    assert len(stack.commands("goal")) == 1 and turned_rad(stack) == pytest.approx(0.2, abs=0.005)

    _, call = await ask(agent, page, -0.7, velocity_scaling=0.01)
    await approve(page)
    await stack.until_moving()
    await expect(page.locator("#state")).to_have_text("MOVING")
    await page.fill("#operator", "")
    await page.click("#stop")
    assert (await call).structured_content["status"] == "aborted"
    await stack.until_still()
    assert stack.commands("cancel") and -0.45 < turned_rad(stack) < 0.2
    await expect(page.locator("#state")).to_have_text("E-STOP LATCHED")
    await expect(page.locator("#records")).to_contain_text("stopped from the console")
    answers = [(record["decision"], record["channel"], record["operator"]) for record in stack.audit("approval")[-3:]]
    assert answers == [(decision, "operator", "tester") for decision in ("approved", "declined", "approved")]


async def test_a_new_request_is_shown_from_its_first_line_wherever_the_page_was_scrolled(agent, page):
    await page.set_viewport_size({"width": 1024, "height": 600})
    await page.evaluate("scrollTo(0, document.body.scrollHeight)")
    assert await page.evaluate("scrollY") > 100
    _, call = await ask(agent, page, 0.2)
    header, title = [await page.locator(each).bounding_box() for each in ("header", "#card-name")]
    assert header["y"] + header["height"] <= title["y"] < 300
    await agent.ok("stop_motion")
    await call


async def test_a_click_meant_for_one_request_does_not_approve_the_next(stack, agent, page):
    await page.set_viewport_size({"width": 1440, "height": 1100})  # where the button keeps its place
    await page.fill("#operator", "tester")
    _, first = await ask(agent, page, 0.1)
    await expect(page.locator("#approve")).to_be_enabled()
    await page.hover("#approve")
    await page.mouse.down()
    await agent.ok("stop_motion")
    await first
    _, second = await ask(agent, page, 0.7)
    await expect(page.locator("#hint")).to_contain_text("move the pointer off")
    timing = page.locator("#card-timing")
    for _ in range(2):  # longer than the button's own delay
        await expect(timing).not_to_have_text(await timing.text_content())
    await page.mouse.up()
    await page.mouse.down()
    await page.mouse.up()
    await page.keyboard.press("Enter")
    await expect(timing).not_to_have_text(await timing.text_content())
    assert stack.commands() == [] and not second.done()

    await approve(page)
    await second
    assert turned_rad(stack) == pytest.approx(0.7, abs=0.005)


async def test_escape_stops_and_the_reset_shows_every_reason_as_text(stack, agent, page):
    await agent.ok("estop", reason=HOSTILE)
    await expect(page.locator("#state-detail")).to_contain_text("By the agent (unverified)")
    await page.fill("#operator", "tester")
    await page.keyboard.press("Escape")
    reasons = page.locator("#card .reason")
    await expect(reasons).to_have_count(2)
    await expect(reasons).to_contain_text(['operator: "tester: stopped from the console"', "<script>alert(1)</script>"])
    await expect(page.locator("#records")).to_contain_text("<img src=x")
    assert await page.locator("body img, body script").count() == 0
    assert not {"\x1b", "\u202e"} & set(await page.text_content("body"))

    await approve(page)
    await expect(page.locator("#state")).to_have_text("READY")
    assert not stack.status()["estopped"]
    assert (await eventually(lambda: stack.audit("estop_reset")))[-1]["approval"]["operator"] == "tester"


async def test_force_is_shown_against_its_limit_and_a_lost_sensor_as_no_reading(stack, page):
    stack.sim.send("push", force_n=[0, 0, 21])
    await expect(page.locator("#force")).to_have_attribute("data-level", "near")
    shown_n, limit = (await page.text_content("#force output")).split(" of ")
    assert float(shown_n) == pytest.approx(21, abs=2) and limit == "25 N"
    stack.sim.send("fault", name="wrench_nan")
    await expect(page.locator("#force output")).to_have_text("NO READING")
    stack.sim.send("fault", name="joints_nan")
    await expect(page.locator("#notices")).to_contain_text("joint")


async def test_a_frozen_or_ended_guard_is_unmistakable_and_the_page_follows_its_restart(stack, page):
    stack.guard.signal(signal.SIGSTOP)
    try:
        await expect(page.locator("#state")).to_have_text("NO CONNECTION")
        await expect(page.locator("#view-notice")).to_contain_text("NOT LIVE")
        await expect(page.locator("#force output")).to_have_text("NO READING")
    finally:
        stack.guard.signal(signal.SIGCONT)
    await expect(page.locator("#state")).to_have_text("READY")

    stack.guard.end()
    await expect(page.locator("#state-detail")).to_contain_text("No guard is running")
    await page.click("#stop")
    await expect(page.locator("#stop-failure")).to_contain_text("USE THE HARDWARE STOP")
    await expect(page.locator("#stop-failure")).to_contain_text("The stop is kept")
    stack.revive()
    assert stack.status()["estopped"]
    await expect(page.locator("#state")).to_have_text("E-STOP LATCHED")
    await expect(page.locator("#stop-failure")).to_be_hidden()
    await expect(page.locator("#records b", has_text="server_start").first).to_be_attached()


async def test_only_a_page_with_the_token_is_an_attached_operator(stack, console, open_page, operator_is_attached):
    async def is_detached():
        return not await operator_is_attached()

    await eventually(is_detached, 20)
    page = await open_page(f"{console.origin}/#token=wrong")
    await expect(page.locator("#state-detail")).to_contain_text("link is not valid")
    assert await is_detached()

    page = await open_page((stack.state_dir / "console.html").as_uri())
    await expect(page.locator("#state")).to_have_text("READY")
    assert await operator_is_attached() and page.url == f"{console.origin}/"
    await page.reload()
    await expect(page.locator("#state")).to_have_text("READY")
    await page.goto("about:blank")
    await eventually(is_detached, 20)


async def test_the_view_draws_the_arm_the_zones_and_a_pending_plan(stack, console, agent, open_page):
    page = await open_page(console.link, webgl=True)

    async def share_of(colour):
        """Return the share of the canvas in a colour, which is judged by the channel that stands out."""
        if await page.is_visible("#view-notice"):
            return 0
        shot = await page.screenshot(
            clip=await page.locator("#canvas").bounding_box(),
            mask=[page.locator("#labels span, #legend, #cameras, #playback")],
        )
        red, green, blue = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), dtype=int).transpose(2, 0, 1)
        pixels = {"white": (red > 130) & (abs(blue - red) < 20), "blue": (blue > red + 60) & (blue > green + 20)}
        return pixels[colour].mean()

    async def shows(colour):
        return await share_of(colour) > 0.008

    await expect(page.locator("#labels .zone")).to_have_text(
        ["camera_mount", "lamp", "beaker", "monitor"], timeout=90_000
    )
    await eventually(lambda: shows("white"), 60)
    assert await share_of("blue") < 0.001
    plan, call = await ask(agent, page, 0.7)
    closest_mm = round(1000 * plan["clearance"]["distance_m"])
    await expect(page.locator("#labels .object")).to_contain_text(["red_cube"], timeout=90_000)
    await expect(page.locator("#labels .gap")).to_contain_text(f"closest: {closest_mm} mm", timeout=90_000)
    await eventually(lambda: shows("blue"), 60)
    await agent.ok("stop_motion")
    await call
    await expect(page.locator("#labels .gap")).to_have_count(0)


async def test_a_dry_run_and_a_policy_without_the_operators_channel_are_plain_to_see(start_console, open_page):
    with Stack(EMBEDDED, {"dry_run": True, "approval.channels": ["client"]}) as stack, start_console(stack) as console:
        page = await open_page(console.link)
        await page.set_viewport_size({"width": 360, "height": 640})
        await expect(page.locator(".badge:visible")).to_have_text(["SIMULATED", "DRY RUN"])
        await expect(page.locator("#no-request")).to_contain_text("leaves approvals to the client")
        await page.locator("#audit").scroll_into_view_if_needed()
        await expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        console.process.end()
        await expect(page.locator("#state-detail")).to_contain_text("The console's process does not answer")
