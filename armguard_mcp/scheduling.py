"""Heavy work inherits the real-time priority of the node that starts it, and would starve other cells with it."""

import os
import sys


def use_ordinary_priority() -> None:
    """For the calling thread, and those that it starts."""
    if sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
