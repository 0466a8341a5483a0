"""Takes snapshots."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from armguard_mcp.guard.safety.mode import Mode
from armguard_mcp.guard.safety.ports import Robot, Watchdog, WrenchSample
from armguard_mcp.guard.safety.sensors import Sensors
from armguard_mcp.guard.safety.snapshot import Feed, Snapshot, Surroundings
from armguard_mcp.text import quoted


@dataclass(frozen=True)
class Observer:
    """`rival` names another guard that answers under this one's name, if there is one."""

    robot: Robot
    sensors: Sensors
    surroundings: Surroundings
    mode: Mode
    watchdog: Watchdog | None
    rival: Callable[[], str | None]

    def observe(self) -> Snapshot:
        """Take in the newest samples, and return the result. Only the kernel's own decisions call this."""
        self.sensors.update()
        self.surroundings.update()
        return self.snapshot()

    def snapshot(self) -> Snapshot:
        """Say what is known now, and change nothing."""
        sensors, watchdog = self.sensors, self.watchdog
        joints, (hand, scene, around) = sensors.joints(), self.surroundings.view()
        hazards = (*self.robot.conflicts(), watchdog.watchdog_problem() if watchdog else None, self.rival())
        return Snapshot(
            now_s=self.robot.now_s(),
            joints=joints,
            joints_repeat=bool(joints.sample and sensors.repeats(joints.sample)),
            wrench=self._wrench(),
            torques=sensors.torques(),
            hand=hand,
            scene=scene,
            around=replace(around, speed_override=self.mode.speed_override),
            control_hazards=tuple(filter(None, hazards)),
            watchdog_trips=watchdog.trips() if watchdog else 0,
        )

    def _wrench(self) -> Feed[WrenchSample]:
        """Along unknown axes, a wrench cannot tell a weight from a contact, or which way yields."""
        feed, envelope = self.sensors.wrench(), self.mode.envelope
        if (sample := feed.usable) and envelope and sample.frame_id not in envelope.arm.frames:
            return Feed(
                sample, f"the wrench's frame {quoted(sample.frame_id)} is not in the URDF: set ros2.wrench_frame"
            )
        return feed
