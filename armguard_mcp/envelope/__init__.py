"""Pure rules: a trajectory and a policy go in, violations come out. docs/envelope.md gives the method."""

from armguard_mcp.envelope.envelope import Envelope
from armguard_mcp.envelope.form import MAX_POINTS
from armguard_mcp.envelope.rules import RULES
from armguard_mcp.envelope.speed import ESCAPE_SCALING, ESCAPE_TCP_SPEED_MPS
from armguard_mcp.envelope.touch import TOUCH_SPEED_MPS
from armguard_mcp.envelope.verdict import Conditions, Expected, Remainder, Verdict

__all__ = [
    "ESCAPE_SCALING",
    "ESCAPE_TCP_SPEED_MPS",
    "MAX_POINTS",
    "RULES",
    "TOUCH_SPEED_MPS",
    "Conditions",
    "Envelope",
    "Expected",
    "Remainder",
    "Verdict",
]
