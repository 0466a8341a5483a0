"""A handler for each tool of the contract, found by its name."""

from collections.abc import Awaitable, Callable
from typing import Any

from armguard_mcp.contract.shapes import Shape
from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import (
    cameras,
    contact,
    control,
    execution,
    gripper,
    handling,
    inspection,
    jobs,
    objects,
    planning,
    relative,
    safety,
)

HANDLERS: dict[str, Callable[[Context, Call, Any], Awaitable[Shape]]] = {
    name: getattr(module, name)
    for module in (
        cameras,
        contact,
        control,
        execution,
        gripper,
        handling,
        inspection,
        jobs,
        objects,
        planning,
        relative,
        safety,
    )
    for name in TOOLS.keys() & vars(module).keys()
}
