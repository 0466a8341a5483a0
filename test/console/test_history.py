"""The page of past motions in a real browser, with no guard running."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from armguard_mcp.console import history
from armguard_mcp.console.history import History
from support import processes
from support.recorded import recordings_in, shared_story

expect = pytest.importorskip("playwright.async_api", reason="playwright is not installed").expect
pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

HOSTILE = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    story = shared_story().copied(tmp_path_factory.mktemp("past") / "state")
    story.file("turn").write_bytes(story.file("place").read_bytes())
    story.log.write_text(story.log.read_text().replace('"client":"ros"', f'"client":{json.dumps(HOSTILE)}'))
    return story


@pytest.fixture(scope="module")
def past(story, start_console):
    no_guard = SimpleNamespace(start=lambda *arguments: processes.start(*arguments, folder=story.folder.parent))
    with start_console(no_guard, story.folder) as console:
        yield console


async def open_history(open_page, past, **options):
    page = await open_page(past.link, **options)
    await page.click("#to-history")
    await expect(page.locator("#play")).to_be_enabled()
    return page


def choose(page, story, name):
    return page.click(f'[data-file="{story.record(name)["file"]}"]')


async def test_a_collision_plays_with_its_force_against_the_limit_and_an_edited_recording_does_not(
    story, past, open_page
):
    page = await open_history(open_page, past)
    await expect(page.locator("#recordings li")).to_have_count(5)
    await expect(page.locator("#force-plot .peak")).to_contain_text(
        f"{story.record('collision')['peak_force_n']:.1f} N"
    )
    await expect(page.locator("#force-plot .limit-name")).to_have_text("limit 25 N")
    measured, limit = [await page.locator(f"#force-plot .{name}").bounding_box() for name in ("measured", "limit")]
    assert measured["y"] < limit["y"] < measured["y"] + measured["height"]
    await expect(page.locator("#facts")).to_contain_text("stopped: FORCE_LIMIT")
    await expect(page.locator("#facts")).to_contain_text("<img src=x")
    await page.click("#play")
    await page.wait_for_function(
        "(slider) => slider.max - slider.value < 0.002", arg=await page.query_selector("#time")
    )

    await choose(page, story, "turn")
    await expect(page.locator("#view-notice")).to_contain_text("was edited")
    await expect(page.locator("#play")).to_be_disabled()
    await page.fill("#until", story.record("place")["started_at"])
    await page.press("#until", "Enter")
    await expect(page.locator("#recordings li")).to_have_count(2)
    await page.fill("#until", "last week")
    await page.press("#until", "Enter")
    await expect(page.locator("#list-notice")).to_contain_text("is no time")
    await page.keyboard.press("Escape")
    await expect(page.locator("#stop-failure")).to_contain_text("UNCONFIRMED")
    assert list(story.folder.glob("estop-*.pending"))


async def test_a_pick_moves_the_drawn_arm_and_shows_its_pictures_on_a_phone(story, past, open_page):
    page = await open_history(open_page, past, webgl=True)
    await page.set_viewport_size({"width": 390, "height": 844})
    await choose(page, story, "pick")
    await expect(page.locator("#labels")).to_contain_text("red_cube")
    widths = await page.locator("#pictures img").evaluate_all("(all) => all.map((each) => each.naturalWidth)")
    assert widths == [each["width"] for each in story.pictures]
    assert await page.evaluate("document.documentElement.scrollWidth") <= 390

    async def white_pixels():
        return (
            np.asarray(Image.open(io.BytesIO(await page.locator("#canvas").screenshot())).convert("RGB")).min(2) > 150
        )

    before = await white_pixels()
    await page.locator("#time").press("End")
    await expect(page.locator("#labels")).not_to_contain_text("red_cube")  # it is in the hand
    assert before.sum() > 300 and (before != await white_pixels()).sum() > 50


def test_the_played_arm_ends_where_the_real_one_did_and_pages_miss_nothing(story, monkeypatch):
    past, reported = History(None, story.log), story.reports["place"]["final_ee_pose"]["position"]
    played = past.playback(story.record("place")["file"])
    assert played["frames"][-1]["tcp_m"] == pytest.approx([reported[axis] for axis in "xyz"], abs=0.002)
    monkeypatch.setattr(history, "PLOT_POINTS", 7)
    force = past.playback(story.record("collision")["file"])["force"]["values"]
    assert len(force) <= 7 and max(force) == round(story.record("collision")["peak_force_n"], 3)
    monkeypatch.setattr(history, "PAGE_ROWS", 3)
    first = past.page("", "")
    second = past.page("", first["rows"][-1]["file"])
    listed = [row["file"] for row in first["rows"] + second["rows"]]
    assert listed[::-1] == [each["file"] for each in recordings_in(story.folder)]
    assert first["has_more"] and not second["has_more"]


def test_no_name_leads_out_of_the_folder(past):
    for call, body in (("recording", {"file": "../latch.json"}), ("setup", {"setup_hash": "../latch"})):
        assert past.request(f"/api/{call}", body)[0] == 409
