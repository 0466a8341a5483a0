"""RViz markers for the cell and for one plan. Their stamps are 0, so that RViz uses the newest transform."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.policy import Policy, Zone
from armguard_mcp.ros.moveit.poses import pose_message

PATH_POINTS = 60
PLAN_COLOURS = {
    "planned": (0.2, 0.6, 1.0, 1.0),
    "running": (0.2, 0.9, 0.3, 1.0),
    "rejected": (1.0, 0.2, 0.2, 1.0),
    "ended": (0.6, 0.6, 0.6, 0.6),
}
_ZONE, _WORKSPACE, _FLOOR, _TEXT = (0.9, 0.2, 0.2, 0.35), (0.3, 0.8, 0.5, 0.8), (0.5, 0.5, 0.5, 0.25), (1.0,) * 4
_PEOPLE, _SLOW = (1.0, 0.45, 0.85, 0.35), (0.95, 0.89, 0.42, 0.2)
_SHAPES = {"box": Marker.CUBE, "cylinder": Marker.CYLINDER, "sphere": Marker.SPHERE}
_LINE_M, _TEXT_M, _FLOOR_SIDE_M = 0.004, 0.035, 2.0


class _Drawing:
    """Starts by erasing what the topic showed before."""

    def __init__(self, frame: str) -> None:
        self._header = Header(frame_id=frame)
        self.array = MarkerArray(markers=[Marker(header=self._header, action=Marker.DELETEALL)])

    def solid(self, group: str, kind: int, pose: Array, size_m: Sequence[float], colour: Sequence[float]) -> Any:
        marker = Marker(
            header=self._header,
            ns=group,
            id=len(self.array.markers),
            type=kind,
            pose=pose_message(pose),
            scale=Vector3(**dict(zip("xyz", size_m, strict=True))),
            color=ColorRGBA(**dict(zip("rgba", colour, strict=True))),
        )
        self.array.markers.append(marker)
        return marker

    def lines(self, group: str, kind: int, points_m: Sequence[Sequence[float]], colour: Sequence[float]) -> None:
        marker = self.solid(group, kind, np.eye(4), (_LINE_M, 0.0, 0.0), colour)
        marker.points = [Point(x=x, y=y, z=z) for x, y, z in points_m]

    def zone(self, group: str, zone: Zone, colour: Sequence[float], note: str) -> None:
        size_m = [2 * half_m for half_m in zone.half_size_m]
        self.solid(group, _SHAPES[zone.shape], pose_matrix(zone.center_m, zone.xyzw), size_m, colour)
        self.label("zone names", zone.name + note, zone.center_m)

    def label(self, group: str, text: str, above_m: Sequence[float]) -> None:
        pose = pose_matrix(np.add(above_m, (0.0, 0.0, _TEXT_M)))
        self.solid(group, Marker.TEXT_VIEW_FACING, pose, (0.0, 0.0, _TEXT_M), _TEXT).text = text


def cell_markers(policy: Policy) -> Any:
    workspace, drawing = policy.workspace, _Drawing(policy.robot.base_frame)
    corners = list(itertools.product(*zip(workspace.box.min, workspace.box.max, strict=True)))
    edges = [(a, b) for a, b in itertools.combinations(corners, 2) if np.count_nonzero(np.subtract(a, b)) == 1]
    drawing.lines("workspace", Marker.LINE_LIST, [corner for edge in edges for corner in edge], _WORKSPACE)
    for zone in workspace.keep_out:
        drawing.zone("zones", zone, *((_PEOPLE, " (people)") if zone.people else (_ZONE, "")))
    for slow_zone in workspace.slow_zones:
        drawing.zone("slow zones", slow_zone, _SLOW, " (slow)")
    if workspace.floor_z_m is not None:
        pose = pose_matrix((0.0, 0.0, workspace.floor_z_m - _LINE_M / 2))
        drawing.solid("floor", Marker.CUBE, pose, (_FLOOR_SIDE_M, _FLOOR_SIDE_M, _LINE_M), _FLOOR)
    return drawing.array


def plan_markers(arm: Arm, plan: Plan, state: str) -> Any:
    """The tool's path, a ball at its end, and a label. `state` is a key of `PLAN_COLOURS`."""
    trajectory, colour, drawing = plan.certificate.trajectory, PLAN_COLOURS[state], _Drawing(arm.base_frame)
    postures = trajectory.sample(np.linspace(0.0, trajectory.duration_s, PATH_POINTS))[0]
    path_m = arm.tcp_pose(postures)[:, :3, 3].tolist()
    drawing.lines("path", Marker.LINE_STRIP, path_m, colour)
    drawing.solid("goal", Marker.SPHERE, pose_matrix(path_m[-1]), (5 * _LINE_M,) * 3, colour)
    drawing.label("label", f"{plan.plan_id}\n{state}", path_m[-1])
    return drawing.array
