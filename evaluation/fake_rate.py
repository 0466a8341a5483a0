"""The rate and the CPU share of fake_fr3 while its wrench, torques and joints are heard, as the guard hears them."""

import argparse
import json
import os
import time

import psutil
from geometry_msgs.msg import WrenchStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from support.envelopes import at
from support.fake_client import STATE, WRENCH, grip, running

MOST_CORES, LEAST_HZ = 0.5, 990.0
_MOVE_S, _MOVES = 1.5, 4


def measure(fake, ends_m):
    """Move to and fro between two places of the tool."""
    process = psutil.Process(fake.process.pid)

    def counters():
        return fake.sim.send("state")["wrench_samples"], sum(process.cpu_times()[:2]), time.monotonic()

    before = counters()
    for index in range(_MOVES):
        if ends_m:
            fake.sim.send("foreign_goal", positions_rad=at(*ends_m[index % 2]).tolist(), duration_s=_MOVE_S)
        time.sleep(_MOVE_S)
    samples, cpu_s, wall_s = (end - start for start, end in zip(before, counters(), strict=True))
    return {"hz": round(samples / wall_s), "cores": round(cpu_s / wall_s, 2)}


def main(argv):
    parser = argparse.ArgumentParser(prog="scripts/eval fake_rate", description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="unused: nothing here is random")
    options = parser.parse_args(argv)
    with running() as fake:
        topics = {WRENCH: WrenchStamped, f"{STATE}/external_joint_torques": JointState}
        for topic, kind in (topics | {"franka/joint_states": JointState}).items():
            fake.listen(kind, topic, qos_profile_sensor_data)
        rows = {"at rest": measure(fake, None), "moving": measure(fake, [(0.45, 0.1, 0.3), (0.45, -0.08, 0.2)])}
        fake.let_pass(0.5)
        fake.sim.send("place", positions_rad=at(0.45, -0.08, 0.035).tolist())
        grip(fake, 0.025)
        rows["carrying"] = measure(fake, [(0.45, -0.08, 0.2), (0.45, 0.0, 0.1)])
        fake.let_pass(0.5)
        fake.sim.send("place", positions_rad=at(0.45, 0.3, 0.036).tolist())
        rows["dragging its load over the table"] = measure(fake, [(0.5, 0.3, 0.028), (0.45, 0.3, 0.028)])
        state = fake.sim.send("state")
    passed = all(row["cores"] < MOST_CORES and row["hz"] >= LEAST_HZ for row in rows.values())
    passed = passed and state["holding"] and not state["reflex"]
    report = rows | {"load_average": round(os.getloadavg()[0], 1), "passed": passed}
    print(json.dumps(report, indent=1) if options.json else "\n".join(f"{key}: {row}" for key, row in report.items()))
    return 0 if passed else 1
