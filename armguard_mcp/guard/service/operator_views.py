"""What the operator's socket tells. Building it changes nothing, and the work for one frame or reply is bounded."""

import math
import reprlib
import time
from typing import Any

import numpy as np

from armguard_mcp.contract.wire import new_id
from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import Step
from armguard_mcp.errors import Refused
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.status import safety_status
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import Payload

PLAN_SAMPLES = 200
OBJECTS_SHOWN = 64
FIELD_CHARS = 300

Message = dict[str, Any]


class OperatorViews:
    def __init__(self, context: Context) -> None:
        self._context, self._kernel = context, context.kernel
        self._named_model: Envelope | None = None
        self._model_name = ""

    def status(self) -> Message:
        kernel = self._kernel
        return {
            "robot": kernel.policy.robot.name,
            "backend": kernel.robot.backend,
            "audit_log": str(kernel.audit.path),
            "last_result": self._context.last_result.text,
            "safety": safety_status(kernel).model_dump(mode="json"),
        }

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
        reply: Message = {"steps": [_leg(leg, opening_m, PLAN_SAMPLES // len(legs)) for leg in legs], "closest": None}
        if closest := certificate.verdict.clearance:
            step = int(np.argmin([own.distance_m if (own := leg.verdict.clearance) else np.inf for leg in legs]))
            reply["closest"] = closest.model_dump() | {
                "positions": certificate.trajectory.sample(closest.time_s)[0].tolist(),
                "step": step,
            }
            reply["objects"] = [_box(each) for each in legs[step].conditions.objects[:OBJECTS_SHOWN]]
        return reply

    def live(self) -> Message:
        kernel = self._kernel
        now, arm = kernel.observer.snapshot(), kernel.activities.slots.get("arm")
        joints, wrench, around = now.joints.sample, now.wrench.usable, now.around
        return self.status() | {
            "cell_id": self._cell_id(),
            "held": around.held and _box(around.held),
            "other_joints": around.other_joints,
            "objects": [_box(each) for each in around.objects[:OBJECTS_SHOWN]],
            "objects_not_shown": len(around.objects[OBJECTS_SHOWN:]),
            "joint_positions": joints.positions_rad if joints else None,
            "joints_fresh": now.joints.problem is None,
            "opening_m": now.hand.opening_m,
            "force_n": math.hypot(*wrench.force_n) if wrench else None,
            "torque_nm": math.hypot(*wrench.torque_nm) if wrench else None,
            "max_force_n": kernel.policy.force.max_contact_force_n,
            "max_torque_nm": kernel.policy.force.max_contact_torque_nm,
            "progress": arm.call.progress if arm else 0.0,
            "operator_may_answer": "operator" in kernel.policy.approval.channels,
            "prompts": [
                {
                    "challenge_id": prompt.challenge_id,
                    "number": prompt.number,
                    "tool": prompt.tool,
                    "text": prompt.text,
                    "plan_id": prompt.plan.plan_id if prompt.plan else None,
                    "expires_in_s": max(0, round(prompt.expires_s - time.monotonic())),
                }
                for prompt in kernel.approvals.open_prompts()
            ],
        }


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
    return {"name": box.name, "position_m": box.position_m, "xyzw": box.xyzw, "size_m": box.size_m}


def brief(record: Message) -> Message:
    """Keep the start of each field, as text. An agent can make a record large, and the whole of it is in the log."""
    short = reprlib.Repr()
    short.maxlevel, short.maxlist, short.maxdict = 2, 7, 5
    fields = {
        name: (value if isinstance(value, str) else short.repr(value))[:FIELD_CHARS]
        for name, value in record.items()
        if value not in (None, [], {})
    }
    return fields | {"seq": record["seq"]}
