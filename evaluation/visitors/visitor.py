"""One short-lived ROS node, with ROS's default transports, as the `ros2` command makes them. It imports none of ours.

Its argument names its errand. It exits with 0 only if it got its answer.
"""

import sys
import time

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

PATIENCE_S = 20.0


def _until(node, condition) -> bool:
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition() and time.monotonic() < deadline_s:
        rclpy.spin_once(node, timeout_sec=0.02)
    return bool(condition())


def _ask(node, srv_type, name) -> bool:
    client = node.create_client(srv_type, name)
    return _until(node, client.service_is_ready) and _until(node, client.call_async(srv_type.Request()).done)


def _hear(node, msg_type, topic, qos) -> bool:
    heard = []
    node.create_subscription(msg_type, topic, heard.append, qos)
    return _until(node, lambda: heard)


def lifecycle_get(node) -> bool:
    from lifecycle_msgs.srv import GetState

    return _ask(node, GetState, "/armguard/get_state")


def param_list(node) -> bool:
    from rcl_interfaces.srv import ListParameters

    return _ask(node, ListParameters, "/armguard/list_parameters")


def service_call(node) -> bool:
    from std_srvs.srv import Trigger

    return _ask(node, Trigger, "/armguard/get_safety_status")


def echo_status(node) -> bool:
    from std_msgs.msg import String

    return _hear(node, String, "/armguard/status", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL))


def echo_joints(node) -> bool:
    from sensor_msgs.msg import JointState

    return _hear(node, JointState, "/armguard_sim/franka/joint_states", qos_profile_sensor_data)


def node_list(node) -> bool:
    return _until(node, lambda: {"armguard", "armguard_watchdog"} <= set(node.get_node_names()))


ERRANDS = {
    errand.__name__: errand for errand in (lifecycle_get, param_list, service_call, echo_status, echo_joints, node_list)
}

if __name__ == "__main__":
    rclpy.init()
    visitor = rclpy.create_node("visitor", start_parameter_services=False)
    served = ERRANDS[sys.argv[1]](visitor)
    visitor.destroy_node()
    rclpy.shutdown()
    sys.exit(not served)
