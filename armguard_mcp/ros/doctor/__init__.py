"""`armguard doctor`: a check of a live cell against a policy. It only listens, and lists controllers and objects."""

from armguard_mcp.ros.doctor.examination import examine, run
from armguard_mcp.ros.doctor.findings import Finding

__all__ = ["Finding", "examine", "run"]
