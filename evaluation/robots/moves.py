"""Three moves of any arm. Targets and errors come from the simulator's true joints and pinocchio's kinematics."""

import math

import numpy as np
import pinocchio

from support.agent import point

MOST_ERROR_MM = 2.0
MOST_ERROR_DEG = 0.5


class Kinematics:
    """The tool's pose, sharing no code with the product."""

    def __init__(self, robot):
        self._robot = robot
        self._model = pinocchio.buildModelFromUrdf(str(robot.urdf))
        self._data = self._model.createData()
        self._joints = [self._model.joints[self._model.getJointId(name)] for name in robot.joint_names]

    def pose(self, positions_rad):
        turns = np.zeros(self._model.nv)
        turns[[joint.idx_v for joint in self._joints]] = positions_rad
        q = pinocchio.integrate(self._model, pinocchio.neutral(self._model), turns)  # an endless joint has two entries
        pinocchio.framesForwardKinematics(self._model, self._data, q)
        base, tool = (
            self._data.oMf[self._model.getFrameId(name, pinocchio.FrameType.BODY)]
            for name in (self._robot.base_frame, self._robot.ee_frame)
        )
        return base.actInv(tool)


async def three_moves(stack, agent, seed):
    """Yield each move's name and its errors. A line's error in millimetres is the greatest along its whole path."""
    kinematics, rng = Kinematics(stack.policy.robot), np.random.default_rng(seed)
    home = np.array(stack.policy.robot.home_joint_positions)

    def some_posture(sign):
        turns = rng.uniform(0.05, 0.12, len(home)) * rng.choice((-1, 1), len(home))
        return home + np.append(sign * 0.25, turns[1:])

    async def run(tool, target, **arguments):
        plan = await agent.ok(tool, **arguments)
        stack.sim.send("trace")
        await agent.execute(plan)
        path = [kinematics.pose(each) for each in stack.sim.send("trace", on=False)["positions_rad"]]
        end = kinematics.pose(stack.sim.send("state")["positions_rad"])
        errors = {
            "mm": 1000 * float(np.linalg.norm(end.translation - target.translation)),
            "deg": math.degrees(np.linalg.norm(pinocchio.log3(end.rotation.T @ target.rotation))),
            "moved_mm": 1000 * float(np.linalg.norm(end.translation - path[0].translation)),
        }
        return errors, np.array([each.translation for each in path])

    posture = some_posture(1)
    yield "joint", (await run("plan_to_joints", kinematics.pose(posture), joint_positions=posture.tolist()))[0]

    posture = some_posture(-1)  # so that the whole pose is within reach of five joints too
    target = kinematics.pose(posture)
    turn = dict(zip("xyzw", pinocchio.Quaternion(target.rotation).coeffs().tolist(), strict=True))
    yield "pose", (await run("plan_to_pose", target, position=point(*target.translation.tolist()), orientation=turn))[0]

    # Out and down in the plane of the arm, which is where five joints can keep the tool's orientation.
    posture = np.array(stack.sim.send("state")["positions_rad"])
    start, bent = kinematics.pose(posture), kinematics.pose(posture + 0.1 * np.eye(len(home))[1])
    outward = np.cross(pinocchio.log3(bent.rotation @ start.rotation.T), (0, 0, 1))
    outward *= np.sign(outward @ start.translation) / np.linalg.norm(outward)
    step_m = np.linalg.norm(start.translation) * (0.08 * outward - (0, 0, 0.12))
    target = pinocchio.SE3(start.rotation, start.translation + step_m)
    errors, path_m = await run(
        "plan_cartesian_path", target, waypoints=[{"position": point(*target.translation.tolist())}]
    )
    off_line_m = np.linalg.norm(np.cross(path_m - start.translation, step_m / np.linalg.norm(step_m)), axis=1)
    yield "line", errors | {"end_mm": errors["mm"], "mm": max(errors["mm"], 1000 * float(off_line_m.max()))}
