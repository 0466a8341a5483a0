"""Where the topics that go with an image topic are, as ROS and RealSense's driver name them."""

NO_DEPTH_TOPIC = "depth is only looked for beside a topic named NAME/color/IMAGE"


def info_topic(topic: str) -> str:
    """The `camera_info` beside an image topic."""
    return f"{_raw(topic).rpartition('/')[0]}/camera_info"


def depth_topic(topic: str) -> str | None:
    """The depth that is aligned to `NAME/color/IMAGE`."""
    name, found, _ = _raw(topic).rpartition("/color/")
    return f"{name}/aligned_depth_to_color/image_raw" if found else None


def is_rectified(topic: str) -> bool:
    """Whether the lens's distortion has been taken out of the images, as image_proc's `image_rect` has it."""
    return "rect" in _raw(topic).rpartition("/")[2].split("_")


def _raw(topic: str) -> str:
    return topic.removesuffix("/compressed")
