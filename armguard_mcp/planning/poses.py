from armguard_mcp.model.goals import line_corners, point_text, target_pose

__all__ = ["line_corners", "point_text", "target_pose"]
