"""Stops the arm when the state folder is deleted, since the crash marker and the operator's way in went with it."""

import asyncio
import contextlib

from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.stops import Stops
from armguard_mcp.guard.service.state_folder import StateFolder
from armguard_mcp.listeners import LOOK_S


async def watch_folder(folder: StateFolder, stops: Stops) -> None:
    """Latch once for each loss, and take the folder again. Runs until cancelled."""
    was_held = True
    while True:
        await asyncio.sleep(LOOK_S)
        if held := await asyncio.to_thread(folder.is_held):
            was_held = True
            continue
        with contextlib.suppress(ArmguardError):  # first, so that the latch has somewhere to be written
            await asyncio.to_thread(folder.take)
            held = True
        if was_held or held:
            stops.trip(StopReason(StopCode.GUARD_FAILED, f"the state folder {folder.path} was deleted or replaced"))
        was_held = held
