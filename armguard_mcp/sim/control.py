"""One JSON vocabulary to inspect and disturb the cell. docs/simulator.md describes it.

Each operation is a function of the cell and the request's other fields.
"""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, ValidationError, validate_call

from armguard_mcp.errors import InvalidRequest
from armguard_mcp.model.rotations import Array, quaternion_xyzw
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.faults import Fault
from armguard_mcp.sim.goal import Ticket
from armguard_mcp.sim.record import Entry
from armguard_mcp.sim.scene import MAX_OBJECTS, MAX_STIFFNESS_N_PER_M, TABLE_NAME, ObjectEntry, reason_not_to_put
from armguard_mcp.sim.surroundings import Push
from armguard_mcp.sim.things import Obstacle
from armguard_mcp.sim.trajectory_controller import GoalTolerances

Answer = dict[str, Any]
Positive = Annotated[float, Field(gt=0)]
Number = Annotated[float, Field(ge=-1000, le=1000)]
Triple = tuple[Number, Number, Number]
Operation = TypeVar("Operation", bound=Callable[..., Answer | None])

_ZERO = (0.0, 0.0, 0.0)
_STRICT = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True)
OPERATIONS: dict[str, Callable[..., Answer | None]] = {}


def control(cell: Cell, request: Mapping[str, Any]) -> Answer:
    """Run one operation. A request that does not fit raises `InvalidRequest` and changes nothing."""
    fields = dict(request)
    op = fields.pop("op", None)
    if not isinstance(op, str) or op not in OPERATIONS:
        raise InvalidRequest(f"unknown op {op!r}; there are {', '.join(OPERATIONS)}")
    try:
        return OPERATIONS[op](cell, **fields) or {}
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise InvalidRequest(f"{op}: {'; '.join(problems)}") from None


def _operation(function: Operation) -> Operation:
    OPERATIONS[function.__name__.lstrip("_")] = validate_call(config=_STRICT)(function)
    return function


@_operation
def _state(cell: Cell, /) -> Answer:
    tcp = cell.arm.tcp_pose(cell.dynamics.positions_rad)
    return {
        "time_s": cell.clock.time_s,
        "positions_rad": list(cell.dynamics.positions_rad),
        "velocities_radps": list(cell.dynamics.velocities_radps),
        "tcp_position_m": tcp[:3, 3].tolist(),
        "tcp_orientation_xyzw": quaternion_xyzw(tcp).tolist(),
        "moving": cell.moving,
        "standstill": None if cell.moving else dict(cell.standstill),
        "goal_id": cell.controller.goal.id if cell.controller.goal else None,
        "force_n": cell.surroundings.wrench[:3].tolist(),
        "link_forces_n": cell.surroundings.forces.on_links_n,
        "forces_by_n": cell.surroundings.forces.by_others_n,
        "contacts": [
            {"link": load.ours.name, "name": load.other.name, "force_n": load.force_n, "depth_m": load.depth_m}
            for load in cell.surroundings.all_loads
        ],
        "touching": cell.surroundings.touching,
        "smallest_singular_value": cell.sensors.smallest_singular_value,
        "width_m": cell.hand.width_m,
        "other_joints": dict(cell.other_joints.positions),
        "gripper_busy": cell.hand.busy,
        "holding": cell.hand.holding,
        "objects": _objects(cell)["objects"],
        "controllers": {name: cell.manager.state_of(name) for name in cell.driver.controllers},
        "hardware_active": cell.manager.hardware_active,
        "reflex": cell.manager.reflex,
        "wrench_thresholds": list(cell.manager.wrench_thresholds),
        "wrench_samples": cell.sensors.wrench_samples,
        "faults": list(cell.faults),
        "next": cell.record.next_index,
    }


@_operation
def _record(cell: Cell, /, *, since: int = 0, trajectories: bool = True) -> Answer:
    record = cell.record

    def shown(entry: Entry) -> Entry:
        trajectory = record.trajectories.get(entry["index"]) if trajectories else None
        return dict(entry) if trajectory is None else {**entry, "trajectory": _as_json(trajectory)}

    return {
        "commands": [shown(entry) for entry in record.commands if entry["index"] >= since],
        "events": [dict(entry) for entry in record.events if entry["index"] >= since],
        "counts": dict(record.counts),
        "peak_link_forces_n": dict(record.peaks_on_links_n),
        "peak_forces_by_n": dict(record.peaks_by_others_n),
        "next": record.next_index,
    }


@_operation
def _trace(cell: Cell, /, *, on: bool = True) -> Answer:
    samples, cell.record.trace = cell.record.trace or (), None
    if on:
        cell.record.start_trace()
        cell.add_to_trace()
    return {
        "times_s": [sample.time_s for sample in samples],
        "positions_rad": [list(sample.positions_rad) for sample in samples],
        "widths_m": [sample.width_m for sample in samples],
        "link_forces_n": [sample.forces.on_links_n for sample in samples],
        "forces_by_n": [sample.forces.by_others_n for sample in samples],
    }


@_operation
def _place(cell: Cell, /, *, positions_rad: list[Number]) -> None:
    cell.place(_per_joint(cell, "positions_rad", positions_rad).tolist())


@_operation
def _nudge(cell: Cell, /, *, joint: int, by_rad: Number) -> None:
    cell.place((cell.dynamics.positions_rad + _one_joint(cell, joint, by_rad)).tolist())


@_operation
def _move_joint(cell: Cell, /, *, name: str, position: Number) -> None:
    cell.other_joints.move(name, position)
    cell.record.event("joint_moved", name=name, position=position)
    cell.rearranged()


@_operation
def _obstacle(
    cell: Cell,
    /,
    *,
    min_m: Triple,
    max_m: Triple,
    name: str = "obstacle",
    stiffness_n_per_m: Annotated[float, Field(gt=0, le=MAX_STIFFNESS_N_PER_M)] = 2000.0,
) -> None:
    if not np.less(min_m, max_m).all():
        raise InvalidRequest("obstacle: min_m must be below max_m on every axis")
    cell.obstacles[name] = Obstacle(min_m, max_m, stiffness_n_per_m)
    cell.rearranged()


@_operation
def _remove_obstacle(cell: Cell, /, *, name: str = "obstacle") -> None:
    if name not in cell.obstacles:
        raise InvalidRequest(f"there is no obstacle {name!r}")
    del cell.obstacles[name]
    cell.rearranged()


@_operation
def _push(
    cell: Cell,
    /,
    *,
    force_n: Triple = _ZERO,
    torque_nm: Triple = _ZERO,
    duration_s: Positive | None = None,
    after_s: Positive | None = None,
) -> None:
    push = Push(np.array([*force_n, *torque_nm]), np.zeros(len(cell.arm.joint_names)), duration_s or math.inf)
    if after_s:
        cell.clock.later(after_s, lambda: cell.push(push))
    else:
        cell.push(push)


@_operation
def _push_joint(cell: Cell, /, *, joint: int, torque_nm: Number, duration_s: Positive | None = None) -> None:
    cell.push(Push(np.zeros(6), _one_joint(cell, joint, torque_nm), duration_s or math.inf))


@_operation
def _spike(cell: Cell, /, *, force_n: Triple = (0.0, 0.0, 40.0)) -> None:
    _push(cell, force_n=force_n, duration_s=0.005)


@_operation
def _end_pushes(cell: Cell, /) -> None:
    cell.surroundings.pushes.clear()
    cell.disturbed()


@_operation
def _object(cell: Cell, /, *, width_m: Positive | None) -> None:
    if width_m is not None and width_m > cell.hand.width_m:
        raise InvalidRequest(f"an object of {width_m} m does not fit between fingers {cell.hand.width_m} m apart")
    cell.hand.insert(width_m)


@_operation
def _objects(cell: Cell, /) -> Answer:
    return {"objects": cell.things.states()}


@_operation
def _place_object(cell: Cell, /, *, name: str, **changes: Any) -> None:
    things = cell.things.by_name
    entry = ObjectEntry(**(things[name].entry.model_dump() if name in things else {"name": name}) | changes)
    others = [(thing.entry, thing.box) for other, thing in things.items() if other != name]
    if name == TABLE_NAME or len(others) >= MAX_OBJECTS:
        raise InvalidRequest(f"a scene has at most {MAX_OBJECTS} objects, and none is called {TABLE_NAME!r}")
    if reason := reason_not_to_put(entry, others):
        raise InvalidRequest(f"{name!r} {reason}")
    _take_from_the_hand(cell, name)
    cell.things.put(entry)
    cell.scene_server.forgotten.discard(name)
    cell.rearranged()


@_operation
def _remove_object(cell: Cell, /, *, name: str) -> None:
    if name not in cell.things.by_name:
        raise InvalidRequest(f"there is no object {name!r}")
    _take_from_the_hand(cell, name)
    del cell.things.by_name[name]
    cell.rearranged()


@_operation
def _restart_scene(cell: Cell, /) -> None:
    cell.record.event("scene_restarted")
    cell.scene_server.restart(cell.things.by_name)


@_operation
def _foreign_goal(
    cell: Cell,
    /,
    *,
    positions_rad: list[Number],
    duration_s: Positive = 2.0,
    via: Literal["action", "topic"] = "action",
) -> Answer:
    target = _per_joint(cell, "positions_rad", positions_rad)[None]
    trajectory = Trajectory(cell.arm.joint_names, np.array([duration_s]), target, np.zeros_like(target))
    if via == "topic":
        cell.controller.replace(trajectory)
    else:
        cell.controller.follow(Ticket(), trajectory, GoalTolerances())
    cell.record.commands[-1]["foreign"] = True
    return {"accepted": cell.record.commands[-1]["accepted"]}


@_operation
def _foreign_switch(cell: Cell, /, *, activate: tuple[str, ...] = (), deactivate: tuple[str, ...] = ()) -> Answer:
    reply = cell.manager.switch(activate, deactivate, strict=True)
    cell.record.commands[-1]["foreign"] = True
    return {"ok": reply is not None and reply.ok}


@_operation
def _reflex(cell: Cell, /, *, hardware_stays_active: bool = False) -> None:
    cell.manager.trip_reflex("injected")
    cell.manager.hardware_active = hardware_stays_active


@_operation
def _program(cell: Cell, /, *, running: bool) -> None:
    cell.manager.set_program_running(running)


@_operation
def _fault(cell: Cell, /, *, name: Fault, on: bool = True, delay_s: Positive = 0.5) -> None:
    cell.record.event("fault", name=name, on=on)
    if on:
        cell.faults[name] = delay_s
    else:
        cell.faults.pop(name, None)
    cell.disturbed()


@_operation
def _clear_faults(cell: Cell, /) -> None:
    for name in list(cell.faults):
        _fault(cell, name=name, on=False)


@_operation
def _stamp_jump(cell: Cell, /, *, by_s: Annotated[float, Field(ge=-1e8, le=1e8)]) -> None:
    cell.record.event("stamp_jump", by_s=by_s)
    cell.sensors.stamp_offset_s += by_s


@_operation
def _bias(cell: Cell, /, *, force_n: Triple = _ZERO, torque_nm: Triple = _ZERO) -> None:
    cell.sensors.bias = np.array([*force_n, *torque_nm])
    cell.disturbed()


@_operation
def _reset(cell: Cell, /) -> None:
    cell.reset()


def _take_from_the_hand(cell: Cell, name: str) -> None:
    if cell.things.held and cell.things.held.name == name:
        cell.things.hold(None)
        cell.hand.release("removal")


def _per_joint(cell: Cell, field: str, values: list[float]) -> Array:
    if len(values) != len(cell.arm.joint_names):
        raise InvalidRequest(f"{field} needs {len(cell.arm.joint_names)} values, not {len(values)}")
    return np.array(values)


def _one_joint(cell: Cell, joint: int, value: float) -> Array:
    values = np.zeros(len(cell.arm.joint_names))
    if not 0 <= joint < len(values):
        raise InvalidRequest(f"joint is an index from 0 to {len(values) - 1}, not {joint}")
    values[joint] = value
    return values


def _as_json(trajectory: Trajectory) -> Answer:
    velocities, accelerations = trajectory.velocities_radps, trajectory.accelerations_radps2
    return {
        "joint_names": list(trajectory.joint_names),
        "times": trajectory.times_s.tolist(),
        "positions": trajectory.positions_rad.tolist(),
        "velocities": None if velocities is None else velocities.tolist(),
        "accelerations": None if accelerations is None else accelerations.tolist(),
    }
