"""Whether the guard is in service, with which robot, and at what share of its speed."""

from dataclasses import dataclass

from armguard_mcp.contract.results import GuardState
from armguard_mcp.envelope import Envelope
from armguard_mcp.errors import Refused
from armguard_mcp.guard.safety.latch import Latch


@dataclass
class Mode:
    """Only the guard's lifecycle writes this. `envelope` holds the policy and the arm that it was checked against."""

    latch: Latch
    state: GuardState = "unconfigured"
    envelope: Envelope | None = None
    speed_override: float = 1.0

    def configured(self) -> Envelope:
        """Return the envelope, or refuse if there is none yet."""
        if self.envelope is None:
            raise Refused("the guard is unconfigured: it has not connected to the robot yet")
        return self.envelope

    def require_ready(self) -> Envelope:
        """Refuse to plan or actuate unless the guard is active and not latched."""
        if self.latch.engaged:
            raise Refused("the e-stop is latched; get_safety_status says why. A human must approve reset_estop")
        if self.state != "active":
            raise Refused(f"the guard is {self.state}, and only an active one plans or moves. Ask the operator")
        return self.configured()
