"""Serves franka-sim 1.1 on loopback, in place of an FR3. Its own command would listen on every interface.

franka-sim has no external load, sensor noise or contact reflex, so those are supplied here. Each JSON line on standard
input may set `force_n` or the second joint's `shoulder_nm`, which are reported but move nothing, or trip the `reflex`.
"""

import json
import logging
import math
import os
import random
import sys
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

from franka_sim import mujoco_franka_sim
from franka_sim.franka_sim_server import FrankaSimServer

READY_RAD = [0, -math.pi / 4, 0, -3 * math.pi / 4, 0, math.pi / 2, math.pi / 4]
OBJECT_WIDTH_M = 0.04
CARTESIAN_REFLEX = 7  # its place in libfranka's list of errors
# The figures of MuJoCo Menagerie's FR3.
FRICTIONS_NM = [1.137] * 4 + [0.763, 0.44, 0.248]
ARMATURES_KGM2 = [0.195] * 4 + [0.074] * 3


def physics_model():
    """Make a model from franka-sim's own URDF, so that it downloads none. It has no collision shapes."""
    urdf, root = ElementTree.parse(FrankaSimServer.DEFAULT_ARM_URDF), ElementTree.Element("mujoco")
    add = ElementTree.SubElement
    add(root, "compiler", angle="radian", eulerseq="XYZ", balanceinertia="true")
    add(root, "option", integrator="implicitfast")
    body = add(add(root, "worldbody"), "body", name="fr3_link0")
    for index in range(7):
        number = index + 1
        joint, link = urdf.find(f"joint[@name='joint{number}']"), urdf.find(f"link[@name='link{number}']/inertial")
        origin, limit, inertia = joint.find("origin"), joint.find("limit"), link.find("inertia")
        body = add(body, "body", name=f"fr3_link{number}", pos=origin.get("xyz"), euler=origin.get("rpy"))
        moments = " ".join(inertia.get(name) for name in ("ixx", "iyy", "izz", "ixy", "ixz", "iyz"))
        add(
            body,
            "inertial",
            pos=link.find("origin").get("xyz"),
            mass=link.find("mass").get("value"),
            fullinertia=moments,
        )
        losses = {"damping": "0.21", "armature": str(ARMATURES_KGM2[index]), "frictionloss": str(FRICTIONS_NM[index])}
        add(body, "joint", losses, name=f"fr3_joint{number}", range=f"{limit.get('lower')} {limit.get('upper')}")
    return ElementTree.tostring(root, encoding="unicode")


def report_loads(server, given):
    while True:
        wrench = [random.gauss(mean, 0.02) for mean in (0, 0, given["force_n"], 0, 0, 0)]
        torques_nm = [random.gauss(0, 0.01) for _ in READY_RAD]
        torques_nm[1] += given["shoulder_nm"]
        server.robot_state.state.update(K_F_ext_hat_K=wrench, O_F_ext_hat_K=wrench, tau_ext_hat_filtered=torques_nm)
        time.sleep(0.01)


def add_torque_noise(physics):
    """A real arm measures its joint torques. franka-sim echoes the command, so at rest it would look frozen."""
    exact = physics.get_robot_state

    def measured():
        state = exact()
        return state | {"tau_J": [random.gauss(torque_nm, 0.01) for torque_nm in state["tau_J"]]}

    physics.get_robot_state = measured


def obey(server, given):
    for line in sys.stdin:
        given.update(json.loads(line))
        if given.pop("reflex", False):
            server._abort_with_error(CARTESIAN_REFLEX, "cartesian_reflex")


def main(folder):
    logging.basicConfig(level=logging.INFO)
    model = Path(folder, "fr3.xml")
    model.write_text(physics_model())
    os.environ["FR3_MJCF"] = str(model)
    mujoco_franka_sim.ARM_INITIAL_Q[:] = READY_RAD
    server = FrankaSimServer(host="127.0.0.1", gripper_object_width=OBJECT_WIDTH_M)
    given = {"force_n": 0.0, "shoulder_nm": 0.0}
    add_torque_noise(server.physics_sim)
    for target in (report_loads, obey):
        threading.Thread(target=target, args=(server, given), daemon=True).start()
    server.start()


if __name__ == "__main__":
    main(sys.argv[1])
