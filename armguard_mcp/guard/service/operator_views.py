"""What the operator's socket tells. Building it changes nothing, and the work for one frame or reply is bounded."""

import base64
import itertools
import json
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armguard_mcp.contract.wire import new_id
from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.envelope.certify import Step
from armguard_mcp.envelope.verdict import xyz
from armguard_mcp.errors import Refused
from armguard_mcp.guard.safety.approvals import Prompt
from armguard_mcp.guard.safety.loads import force_limit_n
from armguard_mcp.guard.safety.snapshot import HandState, Snapshot
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.service.controller_state import ControllerState
from armguard_mcp.guard.tools.status import running, safety_status
from armguard_mcp.model.objects import HIT_RADIUS_M, Attachment, SceneObject, Shape
from armguard_mcp.model.payload import Payload, object_label
from armguard_mcp.policy import Policy
from armguard_mcp.text import one_line

PLAN_SAMPLES = 200
OBJECTS_SHOWN = 64
FIELD_CHARS = 300
ITEMS_SHOWN = 8

Message = dict[str, Any]


class OperatorViews:
    def __init__(self, context: Context) -> None:
        self._context, self._kernel = context, context.kernel
        self._named_model: Envelope | None = None
        self._model_name = ""
        self.controller = ControllerState(context.kernel)

    def status(self) -> Message:
        kernel, now = self._kernel, self._kernel.observer.snapshot()
        return {
            "robot": kernel.policy.robot.name,
            "backend": kernel.robot.backend,
            "audit_log": str(kernel.audit.path),
            "recording_problem": self._context.recorder.problem,
            "job": self._job(),
            "last_result": self._context.last_result.text,
            "stopped_by": list(dict.fromkeys(reason.source for reason in kernel.latch.state.reasons)),
            "running_kinds": [each.kind for each in running(kernel, now)],
            "joints_fresh": now.joints.problem is None,
            "controller": {"name": kernel.robot.arm_controller, "state": self.controller.state},
            "hand": _hand_text(now) if kernel.policy.gripper else None,
            "scene": _scene_text(now, self._context.scene.objects, self._context.scene.age_s),
            "unused_approvals": [_prompt(prompt) for prompt in kernel.approvals.unused_approvals()],
            "safety": safety_status(kernel, now).model_dump(mode="json"),
        }

    def _job(self) -> Message | None:
        """`client` and `summary` are the agent's own words."""
        if (job := self._kernel.jobs.current) is None:
            return None
        return {
            "client": one_line(job.owner[0], 80),
            "summary": one_line(job.summary, 200),
            "region_m": within_workspace(self._kernel.policy, job.region_m),
            "runs_left": job.runs_left,
            "left_s": round(self._kernel.jobs.left_s),
        }

    def remembered_objects(self) -> list[str]:
        things = self._context.scene.remembered
        return [f"{object_label(each.name, each.is_declared)} at {xyz(each.position_m)} m" for each in things]

    def cell(self) -> Message:
        urdf = self._context.arm.urdf
        return {
            "cell_id": self._cell_id(),
            "policy": self._kernel.policy.model_dump(mode="json"),
            "urdf": urdf.xml,
            "urdf_folder": urdf.folder and str(urdf.folder),
        }

    def _cell_id(self) -> str | None:
        """Changes whenever the guard is configured, so that a console knows when to load the cell again."""
        if self._kernel.mode.envelope is not self._named_model:
            self._named_model, self._model_name = self._kernel.mode.envelope, new_id()
        return self._model_name if self._named_model else None

    def plan(self, plan_id: str) -> Message:
        """Give postures at even times: a whole trajectory can take longer to encode than a stop may wait."""
        certificate, opening_m = self._kernel.plans.find(plan_id).certificate, self._context.scene.hand.view().opening_m
        if certificate.verdict.rejected:
            raise Refused("that plan was rejected")
        legs = [step for step in certificate.steps if not step.fingers]
        reply = legs_view(legs, opening_m)
        if closest := certificate.verdict.clearance:
            step = int(np.argmin([own.distance_m if (own := leg.verdict.clearance) else np.inf for leg in legs]))
            reply["closest"] = closest.model_dump() | {
                "positions": certificate.trajectory.sample(closest.time_s)[0].tolist(),
                "step": step,
            }
            reply["objects"] = [_box(each) for each in _shown(legs[step].conditions)]
        return reply

    def forms(self) -> Message:
        return forms_view([self._context.scene.view()[2]])

    def live(self) -> Message:
        kernel = self._kernel
        self.controller.keep_fresh()
        now, arm = kernel.observer.snapshot(), kernel.activities.slots.get("arm")
        joints, wrench, around = now.joints.sample, now.wrench.usable, now.around
        envelope = kernel.mode.envelope
        own_limit_n = envelope and arm and arm.action.moves_arm and force_limit_n(envelope, arm.action, now)
        return self.status() | {
            "cell_id": self._cell_id(),
            **scene_view(around),
            "objects_are_current": now.scene.problem is None,
            "joint_positions": joints.positions_rad if joints else None,
            "opening_m": now.hand.opening_m,
            "force_n": math.hypot(*wrench.force_n) if wrench else None,
            "torque_nm": math.hypot(*wrench.torque_nm) if wrench else None,
            "max_force_n": own_limit_n or kernel.policy.force.max_contact_force_n,
            "max_torque_nm": kernel.policy.force.max_contact_torque_nm,
            "progress": arm.call.progress if arm else 0.0,
            "operator_may_answer": "operator" in kernel.policy.approval.channels,
            "prompts": [_prompt(prompt) for prompt in kernel.approvals.open_prompts()],
        }


def scene_view(around: Conditions) -> Message:
    """What is around the arm, now or in a recording."""
    return {
        "held": around.held and _box(around.held),
        "other_joints": around.other_joints,
        "objects": [_box(each) for each in _shown(around)],
        "attached": [_attachment(each) for each in around.attached],
        "objects_not_shown": len(around.objects[OBJECTS_SHOWN:]),
        "hits": [{"position_m": hit.position_m, "radius_m": HIT_RADIUS_M} for hit in around.hits],
    }


def within_workspace(policy: Policy, region_m: Sequence[Sequence[float]]) -> list[list[float]]:
    """The part of a box, given by two corners, that the TCP may be in."""
    corners_m: list[list[float]] = np.clip(region_m, policy.workspace.box.min, policy.workspace.box.max).tolist()
    return corners_m


def forms_view(scenes: Iterable[Conditions]) -> Message:
    """The shapes of the objects that are not plain boxes, by the `form` that `scene_view` gives them."""
    things = (thing for around in scenes for thing in (*_shown(around), *(each.thing for each in around.attached)))
    shaped = {_form(thing): thing for thing in things if thing.shapes}
    return {"forms": {form: list(map(_shape, thing.shapes)) for form, thing in shaped.items()}}


def legs_view(legs: Sequence[Step], opening_m: float | None) -> Message:
    """The legs of a plan, as postures at even times."""
    attached = legs[0].conditions.attached
    return {
        "steps": [_leg(leg, opening_m, PLAN_SAMPLES // len(legs)) for leg in legs],
        "attached": [_attachment(each) | {"shapes": list(map(_shape, each.thing.shapes))} for each in attached],
        "closest": None,
    }


def _prompt(prompt: Prompt) -> Message:
    return {
        "challenge_id": prompt.challenge_id,
        "number": prompt.number,
        "tool": prompt.tool,
        "text": prompt.text,
        "plan_id": prompt.plan.plan_id if prompt.plan else None,
        "expires_in_s": max(0, round(prompt.expires_s - time.monotonic())),
    }


def _hand_text(now: Snapshot) -> str:
    held = now.around.held
    what = object_label(held.name) if held and held.name is not None else "something that the guard has not identified"
    text = {
        HandState.EMPTY: "empty",
        HandState.GRASPING: f"holds {what}",
        HandState.BLOCKED: f"may hold {what}",
        HandState.SLIPPED: f"may have lost {what}",
    }[now.hand.state]
    return f"unknown (last: {text})" if now.hand.fingers.problem else text


def _scene_text(now: Snapshot, objects: tuple[SceneObject, ...], age_s: float | None) -> str:
    count = sum(not each.is_declared for each in objects)
    declared = f"; {len(objects) - count} declared by the agent, unverified" if count < len(objects) else ""
    if age_s is None:
        return (f"none{declared or ', so no object is known'}") if now.scene.is_absent else "NOT READ"
    listed = f"{count} object{'' if count == 1 else 's'}"
    return (
        f"NOT CURRENT: {listed} as read {age_s:.0f} s ago" if now.scene.problem else f"{listed}, current"
    ) + declared


def _leg(leg: Step, opening_m: float | None, samples: int) -> Message:
    trajectory, held, span_m = leg.trajectory, leg.conditions.held, leg.conditions.opening_m
    return {
        "duration_s": trajectory.duration_s,
        "positions": trajectory.sample(np.linspace(0, trajectory.duration_s, samples))[0].round(5).tolist(),
        "opening_m": sum(span_m) / 2 if span_m else opening_m,
        "held": held and _box(held),
        "other_joints": leg.conditions.other_joints,
    }


def _box(box: SceneObject | Payload) -> Message:
    form = _form(box) if isinstance(box, SceneObject) else None
    return {"name": box.name, "position_m": box.position_m, "xyzw": box.xyzw, "size_m": box.size_m, "form": form}


def _shown(around: Conditions) -> tuple[SceneObject, ...]:
    return around.objects[:OBJECTS_SHOWN]


def _attachment(attachment: Attachment) -> Message:
    return _box(attachment.thing) | {"link": attachment.link}


def _form(thing: SceneObject) -> str | None:
    return f"{hash(thing.shapes):x}" if thing.shapes else None


def _shape(shape: Shape) -> Message:
    """A mesh goes as packed numbers, since a list of them would take longer to encode than a stop may wait."""
    packed = shape.surface and base64.b64encode(shape.surface.triangles.astype("<f4").tobytes()).decode()
    return {"kind": shape.kind, "box": (shape.position_m, shape.xyzw, shape.size_m), "triangles": packed}


def brief(record: Message) -> Message:
    """Keep the start of each field, as text. An agent can make a record large, and the whole of it is in the log."""
    fields = {
        name: (value if isinstance(value, str) else _words(value, depth=2))[:FIELD_CHARS]
        for name, value in record.items()
        if value not in (None, [], {})
    }
    return fields | {"seq": record["seq"]}


def _words(value: object, depth: int) -> str:
    """Word a value for a reader. Text within it is quoted, so that it cannot pose as another part."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{round(value, 4) + 0.0:g}"
    if isinstance(value, str):
        is_word = len(value) <= 40 and value.isascii() and value.replace("_", "").isalnum()
        return value if is_word else json.dumps(value[:80], ensure_ascii=False)
    if not isinstance(value, dict | list):
        return "none" if value is None else str(value)
    if depth == 0:
        return "…"

    def inner(part: object) -> str:
        return f"({_words(part, depth - 1)})" if isinstance(part, dict | list) else _words(part, 0)

    if isinstance(value, dict):
        parts = [f"{inner(name)}: {inner(part)}" for name, part in itertools.islice(value.items(), ITEMS_SHOWN)]
    else:
        parts = [inner(part) for part in value[:ITEMS_SHOWN]]
    return ", ".join(parts + ["…"] * (len(value) > ITEMS_SHOWN))
