"""Publishes the views from the guard's loop, a few times a second, and never from the thread that watches force."""

import asyncio
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from armguard_mcp.errors import NotAllowed
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.tools.status import safety_status
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.names import resolve
from armguard_mcp.ros.views.diagnostics import diagnose
from armguard_mcp.ros.views.markers import cell_markers, plan_markers

PERIOD_S = 0.25
DIAGNOSTICS_PERIOD_S = 1.0


class Views:
    def __init__(self, node: Node, kernel: Kernel, robot_namespace: str) -> None:
        self._node = node
        self._kernel = kernel
        self._status = node.create_publisher(String, "~/status", LATCHED)
        self._diagnostics = node.create_publisher(DiagnosticArray, resolve(robot_namespace, "/diagnostics"), 10)
        self._cell = node.create_publisher(MarkerArray, "~/markers/cell", LATCHED)
        self._plan = node.create_publisher(MarkerArray, "~/markers/plan", LATCHED)
        self._status_text = ""
        self._diagnosed_s = 0.0
        self._latest_plan_id = ""
        self._drawn: tuple[str, str] | None = None

    async def run(self) -> None:
        self._cell.publish(cell_markers(self._kernel.policy))
        unsubscribe = self._kernel.audit.subscribe(self._note_plan)
        try:
            while True:
                self._publish_status()
                self._publish_plan()
                await asyncio.sleep(PERIOD_S)
        finally:
            unsubscribe()

    def _note_plan(self, record: dict[str, Any]) -> None:
        if record["event"] == "tool_call" and "verdict" in record and "plan_id" in record:
            self._latest_plan_id = record["plan_id"]

    def _publish_status(self) -> None:
        status = safety_status(self._kernel)
        text = status.model_dump_json()
        changed, self._status_text = text != self._status_text, text
        if changed:
            self._status.publish(String(data=text))
        if changed or time.monotonic() - self._diagnosed_s > DIAGNOSTICS_PERIOD_S - PERIOD_S / 2:
            self._diagnosed_s = time.monotonic()
            array = DiagnosticArray(status=diagnose(self._node.get_fully_qualified_name(), self._kernel, status))
            array.header.stamp = self._node.get_clock().now().to_msg()
            self._diagnostics.publish(array)

    def _publish_plan(self) -> None:
        kernel, plan_id = self._kernel, self._latest_plan_id
        if not plan_id or kernel.mode.envelope is None:
            return
        try:
            plan = kernel.plans.find(plan_id)
        except NotAllowed:  # a burst of plans has pushed it out of the store
            return
        activity = kernel.activities.slots.get("arm")
        if activity and activity.plan and activity.committed:
            plan, state = activity.plan, "running"
        elif plan.certificate.verdict.rejected:
            state = "rejected"
        else:
            state = "ended" if plan.ended else "planned"
        if self._drawn != (plan.plan_id, state):
            self._drawn = plan.plan_id, state
            self._plan.publish(plan_markers(kernel.mode.envelope.arm, plan, state))
