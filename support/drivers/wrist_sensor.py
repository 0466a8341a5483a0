"""Publishes the wrench that mock hardware lacks: noise, plus the `force_n` of the last JSON line on standard input."""

import json
import random
import sys
import threading
import time

import rclpy
from geometry_msgs.msg import WrenchStamped

PERIOD_S = 0.005


def main(topic):
    given = {"force_n": 0.0}
    threading.Thread(target=lambda: [given.update(json.loads(line)) for line in sys.stdin], daemon=True).start()
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("wrist_sensor")
    publisher, message = node.create_publisher(WrenchStamped, topic, 10), WrenchStamped()
    message.header.frame_id = "tool0_controller"
    while True:
        message.header.stamp = node.get_clock().now().to_msg()
        message.wrench.force.z = given["force_n"] + random.gauss(0, 0.02)
        publisher.publish(message)
        time.sleep(PERIOD_S)


if __name__ == "__main__":
    main(sys.argv[1])
