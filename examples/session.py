"""A short MCP session with a guarded arm, as a client written with the Python SDK would hold it.

usage: python session.py COMMAND [ARGUMENT ...]      for example: python session.py armguard-mcp connect

A script stands in for the human and approves the forms, so it refuses any arm that is not simulated.
"""

import asyncio
import base64
import io
import math
import sys
import textwrap
from typing import Any

import numpy as np
from mcp.client import Client
from mcp.client.stdio import StdioServerParameters
from mcp_types import ElicitResult
from PIL import Image

BRISK = {"velocity_scaling": 0.2, "acceleration_scaling": 0.2}
CAMERA = "/camera/color/image_raw"
HUES_DEG = {"red_cube": (-15, 15), "tray": (40, 60)}


class Session:
    def __init__(self, command: list[str]) -> None:
        server = StdioServerParameters(command=command[0], args=command[1:])
        self.client = Client(server, elicitation_callback=self.answer_form)
        self.forms = 0

    async def answer_form(self, _context: object, form: Any) -> ElicitResult:
        self.forms += 1
        print(textwrap.indent(form.message, "   | "), "   | (the script approves)", sep="\n")
        return ElicitResult(action="accept", content={"approve": True, "operator": "demo script"})

    async def call(self, tool: str, **arguments: Any) -> Any:
        result = await self.client.call_tool(tool, arguments)
        expect(not result.is_error, text_of(result))
        return result.structured_content

    async def refusal(self, tool: str, **arguments: Any) -> str:
        result = await self.client.call_tool(tool, arguments)
        expect(bool(result.is_error), f"{tool} was not refused")
        return text_of(result)

    async def run(self, plan: Any) -> Any:
        print(f"   plan {plan['plan_id']}: {plan['status']}, {plan['duration_s']:.1f} s")
        report = await self.call("execute_plan", plan_id=plan["plan_id"])
        print(f"   {report['status']} (approval: {report['approval']}); tool at {xyz(report['final_ee_pose'])}")
        expect(report["status"] == "completed", report["message"])
        return report


async def tour(session: Session) -> None:
    print("1. The arm's state")
    state = await session.call("get_robot_state")
    expect(state["safety"]["simulated"], "this script approves its own requests, so it drives only a simulated arm")
    start = state["ee_pose"]["position"]
    print(f"   {state['robot']} on backend {state['backend']}; tool at {xyz(state['ee_pose'])}")

    print("2. 10 cm up runs")
    report = await session.run(await session.call("plan_to_pose", position=start | {"z": start["z"] + 0.1}))
    risen_m = report["final_ee_pose"]["position"]["z"] - start["z"]
    expect(abs(risen_m - 0.1) < 0.005 and session.forms == 0, f"the tool rose {risen_m:.3f} m")

    print("3. Joint 1 by 50° asks for approval")
    joints = report["final_joint_positions"]
    joints[0] -= math.copysign(math.radians(50), joints[0] - 0.1)
    await session.run(await session.call("plan_to_joints", joint_positions=joints, **BRISK))
    expect(session.forms == 1, "no human was asked")

    print("4. (0.62, 0.42, 0.30) is refused")
    plan = await session.call("plan_to_pose", position={"x": 0.62, "y": 0.42, "z": 0.30})
    for violation in plan["violations"]:
        print(f"   {violation['code']}: {violation['message']}")
    expect(any(found["detail"].get("zone") == "camera_mount" for found in plan["violations"]), "camera_mount is unseen")
    print(f"   execute_plan: {textwrap.shorten(await session.refusal('execute_plan', plan_id=plan['plan_id']), 110)}")

    print("5. E-stop and reset")
    expect((await session.call("estop", reason="someone is near the arm"))["estopped"], "the e-stop did not latch")
    print(f"   {await session.refusal('plan_to_pose', position=start)}")
    expect(not (await session.call("reset_estop"))["estopped"] and session.forms == 2, "the reset did not ask")
    await session.run(await session.call("plan_to_joints", joint_positions=state["joint_state"]["positions"], **BRISK))

    listing = await session.call("list_objects")
    if listing["has_scene"]:
        print("6. The red cube goes on the tray")
    else:
        print("6. No object is listed: the camera finds the red cube and the tray, and the one goes on the other")
        await find_by_camera(session)
        listing = await session.call("list_objects")
    cube, tray = (next(each for each in listing["objects"] if each["name"] == name) for name in HUES_DEG)
    place = tray["position"] | {"z": tray["position"]["z"] + (tray["size"]["z"] + cube["size"]["z"]) / 2}
    await session.run(await session.call("plan_pick", object="red_cube", **BRISK))
    await session.run(await session.call("plan_place", position=place, **BRISK))
    if listing["has_scene"]:
        cube = next(each for each in (await session.call("list_objects"))["objects"] if each["name"] == "red_cube")
    else:
        cube = await locate(session, await snapshot(session), "red_cube")
    expect(all(abs(cube["position"][axis] - place[axis]) < 0.01 for axis in "xyz"), "the cube is not on the tray")
    print(f"   red_cube is on the tray, at {xyz(cube)}")


async def find_by_camera(session: Session) -> None:
    picture = await snapshot(session)
    for name in HUES_DEG:
        await session.call("declare_object", name=name, **await locate(session, picture, name))


async def snapshot(session: Session) -> Image.Image:
    return picture_of(await session.client.call_tool("camera_snapshot", {"topic": CAMERA}))


async def locate(session: Session, picture: Image.Image, name: str) -> Any:
    pixels = pixels_of(picture, *HUES_DEG[name])
    location = await session.call("locate", topic=CAMERA, **pixels)
    expect(location["object"], " ".join(location["notes"]))
    size_mm = " x ".join(f"{1000 * side_m:.0f}" for side_m in location["object"]["size"].values())
    print(f"   {name} fills the pixels {pixels['box']}: {size_mm} mm at {xyz(location['object'])}")
    return location["object"]


def picture_of(result: Any) -> Image.Image:
    if result.is_error:
        raise RuntimeError(text_of(result))
    return Image.open(io.BytesIO(base64.b64decode(result.content[0].data)))


def pixels_of(picture: Image.Image, low_deg: float, high_deg: float) -> dict[str, Any]:
    """Stands in for a model's eyes: the middle of the vivid pixels whose hue is in a range, and a box round them."""
    hues, saturations, _ = np.moveaxis(np.asarray(picture.convert("HSV"), float), 2, 0)
    rows, columns = np.nonzero(((hues * 360 / 255 - low_deg) % 360 < high_deg - low_deg) & (saturations > 170))
    expect(len(rows) > 0, f"nothing in the picture has a hue of {low_deg} to {high_deg}°")
    box = [columns.min() - 2, rows.min() - 2, columns.max() + 2, rows.max() + 2]
    return {"u": float(np.median(columns)), "v": float(np.median(rows)), "box": list(map(int, box))}


def expect(condition: bool, otherwise: str) -> None:
    if not condition:
        raise RuntimeError(otherwise)


def text_of(result: Any) -> str:
    return str(result.content[0].text)


def xyz(pose: Any) -> str:
    return "({x:.3f}, {y:.3f}, {z:.3f})".format(**pose["position"])


async def main(command: list[str]) -> None:
    session = Session(command)
    async with session.client:
        await tour(session)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or ["armguard-mcp"]))
