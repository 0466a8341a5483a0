"""The round trip of preview_plan, in turn with that of an earlier commit, and again with very fine meshes."""

import contextlib
import re
import statistics

import trimesh

from evaluation.speed import peers
from evaluation.speed.rows import Row, timed
from support.agent import agent_on, point
from support.policies import UNLIMITED, write_policy
from support.stack import armguard_mcp_command

BASELINE = "644c989"
TIMES_FASTER, LARGE_MESH_COST = 4, 2
TRIANGLES = 158_000
PICTURES = 9


def fine_urdf(folder):
    """The bundled FR3 with its triangles quartered until it has `TRIANGLES`."""
    source = peers.CHECKOUT / "urdf"
    meshes = {path.name: trimesh.load_mesh(path) for path in sorted((source / "meshes").glob("fr3_*.obj"))}
    while sum(len(mesh.faces) for mesh in meshes.values()) < TRIANGLES:
        coarsest = min(meshes, key=lambda name: len(meshes[name].faces))
        meshes[coarsest] = meshes[coarsest].subdivide()
    for name, mesh in meshes.items():
        mesh.export(folder / name)
    (path := folder / "fine.urdf").write_text(re.sub(r'package://[^"]*/', "", (source / "fr3.urdf").read_text()))
    return path


def server(folder, name, tree, changes):
    policy = write_policy(folder / f"{name}.yaml", UNLIMITED | changes, tree / "config" / "fr3.yaml")
    command = armguard_mcp_command("--policy", policy, "--state-dir", folder / name, *peers.QUIET)
    command.args[1] = command.args[1].replace(repr(str(peers.CHECKOUT)), repr(str(tree)))
    return command


async def compare(folder):
    servers = {
        "before": server(folder, "before", peers.checked_out(BASELINE, folder), {}),
        "default": server(folder, "default", peers.CHECKOUT, {}),
        "fine": server(folder, "fine", peers.CHECKOUT, {"robot.urdf": str(fine_urdf(folder))}),
    }
    times_ms = {name: [] for name in servers}
    async with contextlib.AsyncExitStack() as stack:
        agents = {name: await stack.enter_async_context(agent_on(each)) for name, each in servers.items()}
        for number in range(1 + PICTURES):  # the first starts the painter
            for name, agent in agents.items():
                plan = await agent.ok("plan_to_pose", position=point(0.45, 0.03 * number - 0.15, 0.3))
                times_ms[name].append((await timed(agent.ok("preview_plan", plan_id=plan["plan_id"])))[0])
    before_ms, default_ms, fine_ms = (statistics.median(each[1:]) for each in times_ms.values())
    return [
        Row(
            "preview_plan, default cell",
            f"{default_ms:.0f} ms against {before_ms:.0f} at {BASELINE}: {before_ms / default_ms:.1f} times faster",
            f"{TIMES_FASTER} times",
            before_ms >= TIMES_FASTER * default_ms,
            {"ms": default_ms, "baseline_ms": before_ms, "first_ms": times_ms["default"][0]},
        ),
        Row(
            f"preview_plan, {TRIANGLES:,} triangles",
            f"{fine_ms:.0f} ms: {fine_ms / default_ms:.1f} times the default cell's",
            f"at most {LARGE_MESH_COST} times",
            fine_ms <= LARGE_MESH_COST * default_ms,
            {"ms": fine_ms, "first_ms": times_ms["fine"][0]},
        ),
    ]
