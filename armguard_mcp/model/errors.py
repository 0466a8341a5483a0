"""The error of this package."""

from armguard_mcp.errors import ArmguardError


class ModelError(ArmguardError):
    """The robot's description cannot be used."""
