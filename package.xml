<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>armguard_mcp</name>
  <version>0.2.0</version>
  <description>Lets an LLM agent drive a robot arm through MCP, inside limits that no prompt can change.</description>
  <maintainer email="maintainers@users.noreply.armguardmcp.example">Armguardmcp maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>

  <!-- Not listed: mcap, mcp, MuJoCo, pydantic 2, trimesh and pycollada come from pip (see requirements/jazzy.txt), and
       franka_msgs, which is used where it is installed, has no Jazzy release. Only rviz:=true needs rviz2. -->
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <exec_depend>action_msgs</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>control_msgs</exec_depend>
  <exec_depend>controller_manager_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>moveit_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>shape_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>unique_identifier_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <test_depend>ament_index_python</test_depend>
  <test_depend>git</test_depend>
  <test_depend>launch_pytest</test_depend>
  <test_depend>moveit_kinematics</test_depend>
  <test_depend>moveit_planners_ompl</test_depend>
  <test_depend>moveit_ros_move_group</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-psutil</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>python3-pytest-timeout</test_depend>
  <test_depend>python3-wheel</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
