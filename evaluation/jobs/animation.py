"""Films the camera job for the README: `python -m evaluation.jobs.animation docs/images/camera_job.gif`."""

import asyncio
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

from armguard_mcp.gateway.server import build_server
from armguard_mcp.picture.canvas import font
from armguard_mcp.sim.cameras import Camera, looking
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.robot import SimRobot
from evaluation.jobs.job import Client, Trial
from evaluation.jobs.rows.camera import work
from examples.session import picture_of
from support.agent import LEGACY, Human, agent_on
from support.bench import Bench

SCENE = Path(__file__).parents[2] / "examples" / "unlisted_scene.yaml"
ONLOOKER = Camera("", False, looking((1.2, -0.42, 0.55), (0.38, 0.0, 0.27), (0, 0, 1)))
PANEL_PX, CAPTION_PX = (320, 240), 28
STEP_S, FRAME_MS, PAUSE_MS = 0.3, 100, 1100


class FilmedCell(Cell):
    on_step, _filmed_s = None, 0.0

    def advance(self, duration_s):
        super().advance(duration_s)
        if self.on_step and not self.idle and self.clock.time_s >= self._filmed_s + STEP_S:
            self._filmed_s = self.clock.time_s
            self.on_step()


class FilmedClient(Client):
    """Keeps what each frame shows. They are drawn afterwards, so as not to hold up the guard."""

    def __init__(self, agent, cell):
        super().__init__(agent, Trial(0, None), None)
        self.frames, self._cell, self._picture, self._boxes, self._caption = [], cell, None, (), ""
        cell.on_step = lambda: self.film(self._caption, FRAME_MS)

    async def result(self, tool, /, **arguments):
        result = await super().result(tool, **arguments)
        if tool == "camera_snapshot":
            self._picture = picture_of(result)
            self.film("No object is listed. camera_snapshot")
        elif tool == "locate":
            found, self._boxes = result.structured_content["object"], (*self._boxes, arguments["box"])
            size = " x ".join(f"{1000 * side_m:.0f}" for side_m in found["size"].values())
            self.film(
                "locate: {} mm at ({x:.3f}, {y:.3f}, {z:.3f}), then declare_object".format(size, **found["position"])
            )
        elif tool.startswith("plan_"):
            self._caption = f"{tool}, execute_plan ({1000 * STEP_S / FRAME_MS:g} times as fast)"
        return result

    def film(self, caption, duration_ms=PAUSE_MS):
        self.frames.append((ONLOOKER.view(self._cell), self._picture, self._boxes, caption, duration_ms))


async def film():
    with tempfile.TemporaryDirectory(prefix="ag", dir="/tmp") as folder:
        bench, human = Bench(Path(folder)), Human()
        cell = FilmedCell.for_policy(bench.policy, scene=SCENE)
        bench.robot = SimRobot(bench.policy, speed=10, cell=cell)
        async with bench.running(), agent_on(build_server(bench.guard), human, LEGACY) as agent:
            await work(client := FilmedClient(agent, cell))
            assert bench.sim("objects")["objects"]["red_cube"]["resting_on"] == "tray"
            client.film(f"Done, under {len(human.prompts)} approval for the whole job", 2 * PAUSE_MS)
    return client.frames


def draw(view, picture, boxes, caption):
    width, height = PANEL_PX
    frame, seen = Image.new("RGB", (2 * width, height + CAPTION_PX), "#20242b"), view.colour(0.0)
    frame.paste(picture)
    cell = Image.frombytes("RGB", (seen.width, seen.height), seen.data)
    frame.paste(cell.resize(PANEL_PX, Image.Resampling.BOX), (width, 0))
    pen = ImageDraw.Draw(frame)
    for box in boxes:
        pen.rectangle(box, outline="white")
    pen.line((width, 0, width, height), "#20242b", 3)
    for left, text in ((0, "The agent's snapshot"), (width, "The cell")):
        pen.text((left + 8, 5), text, "white", font(13))
    pen.text((8, height + 5), caption, "white", font(15))
    return frame


def main(path):
    frames = asyncio.run(film())
    pictures = [draw(*frame[:-1]) for frame in frames]
    palette = pictures[-1].quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    first.save(path, save_all=True, append_images=rest, duration=[frame[-1] for frame in frames], loop=0)


if __name__ == "__main__":
    main(sys.argv[1])
