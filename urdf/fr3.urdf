<?xml version="1.0"?>
<!--
  The Franka FR3 with its hand. Dimensions, finger boxes, masses and limits are the figures of franka_description 1.0.1
  and libfranka, and the rotors those of franka_ros2 3.4.0. The meshes are convex solids that scripts/fit_model fits
  around Franka's collision meshes.
-->
<robot name="fr3">
  <link name="base"/>
  <joint name="fr3_base_joint" type="fixed">
    <parent link="base"/>
    <child link="fr3_link0"/>
  </joint>
  <link name="fr3_link0">
    <inertial>
      <origin xyz="-0.0172 0.0004 0.0745"/>
      <mass value="2.3966"/>
      <inertia ixx="0.009" ixy="0" ixz="0.002" iyy="0.0115" iyz="0" izz="0.0085"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link0.obj"/></geometry></collision>
  </link>
  <link name="fr3_link1">
    <inertial>
      <origin xyz="4.128e-07 -0.0181251 -0.0386036"/>
      <mass value="2.92747"/>
      <inertia ixx="0.0239273" ixy="1.33179e-05" ixz="-0.000114048" iyy="0.0224822" iyz="-0.00199503" izz="0.0063501"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link1.obj"/></geometry></collision>
  </link>
  <link name="fr3_link2">
    <inertial>
      <origin xyz="0.00318289 -0.0743222 0.00881461"/>
      <mass value="2.93554"/>
      <inertia ixx="0.0419389" ixy="0.000202573" ixz="0.00407778" iyy="0.0251451" iyz="-0.00422522" izz="0.0617021"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link2.obj"/></geometry></collision>
  </link>
  <link name="fr3_link3">
    <inertial>
      <origin xyz="0.0407016 -0.00482006 -0.0289731"/>
      <mass value="2.2449"/>
      <inertia ixx="0.0241014" ixy="0.00240469" ixz="-0.00285627" iyy="0.0197405" iyz="-0.00210421" izz="0.0190445"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link3.obj"/></geometry></collision>
  </link>
  <link name="fr3_link4">
    <inertial>
      <origin xyz="-0.0459101 0.0630493 -0.00851879"/>
      <mass value="2.6156"/>
      <inertia ixx="0.03453" ixy="0.0132255" ixz="0.0101514" iyy="0.0288816" iyz="-0.000976283" izz="0.0412547"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link4.obj"/></geometry></collision>
  </link>
  <link name="fr3_link5">
    <inertial>
      <origin xyz="-0.00160396 0.0292536 -0.0972966"/>
      <mass value="2.32712"/>
      <inertia ixx="0.0516103" ixy="-0.00571517" ixz="-0.00356732" iyy="0.0478773" iyz="0.010674" izz="0.0164236"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link5.obj"/></geometry></collision>
  </link>
  <link name="fr3_link6">
    <inertial>
      <origin xyz="0.0597131 -0.0410295 -0.0101693"/>
      <mass value="1.81704"/>
      <inertia ixx="0.00541233" ixy="0.00619346" ixz="0.00142193" iyy="0.0140583" iyz="-0.00131408" izz="0.0160808"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link6.obj"/></geometry></collision>
  </link>
  <link name="fr3_link7">
    <inertial>
      <origin xyz="0.00452258 0.00862619 -0.0161633"/>
      <mass value="0.627143"/>
      <inertia ixx="0.000210924" ixy="-2.4333e-05" ixz="4.56448e-05" iyy="0.000177186" iyz="8.74407e-05" izz="5.99319e-05"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link7.obj"/></geometry></collision>
  </link>
  <link name="fr3_link8"/>
  <link name="fr3_hand">
    <inertial>
      <origin xyz="-3.76e-05 0.0119128 0.020726"/>
      <mass value="0.6544"/>
      <inertia ixx="0.00186" ixy="0" ixz="0" iyy="0.0003" iyz="-2e-05" izz="0.00174"/>
    </inertial>
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_hand.obj"/></geometry></collision>
  </link>
  <link name="fr3_hand_tcp"/>
  <link name="fr3_leftfinger">
    <inertial>
      <origin xyz="0 0.015285 0.0219675"/>
      <mass value="0.0291"/>
      <inertia ixx="8.49e-06" ixy="0" ixz="0" iyy="8.53e-06" iyz="-1.06e-06" izz="1.77e-06"/>
    </inertial>
    <collision>
      <origin xyz="0 0.0185 0.011" rpy="0 0 0"/>
      <geometry><box size="0.022 0.015 0.02"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.0068 0.0022" rpy="0 0 0"/>
      <geometry><box size="0.022 0.0088 0.0038"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.0159 0.02835" rpy="0.5235987755982988 0 0"/>
      <geometry><box size="0.0175 0.007 0.0235"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.00758 0.04525" rpy="0 0 0"/>
      <geometry><box size="0.0175 0.0152 0.0185"/></geometry>
    </collision>
  </link>
  <link name="fr3_rightfinger">
    <inertial>
      <origin xyz="0 0.015285 0.0219675"/>
      <mass value="0.0291"/>
      <inertia ixx="8.49e-06" ixy="0" ixz="0" iyy="8.53e-06" iyz="-1.06e-06" izz="1.77e-06"/>
    </inertial>
    <collision>
      <origin xyz="0 0.0185 0.011" rpy="0 0 0"/>
      <geometry><box size="0.022 0.015 0.02"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.0068 0.0022" rpy="0 0 0"/>
      <geometry><box size="0.022 0.0088 0.0038"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.0159 0.02835" rpy="0.5235987755982988 0 0"/>
      <geometry><box size="0.0175 0.007 0.0235"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.00758 0.04525" rpy="0 0 0"/>
      <geometry><box size="0.0175 0.0152 0.0185"/></geometry>
    </collision>
  </link>
  <joint name="fr3_joint1" type="revolute">
    <parent link="fr3_link0"/>
    <child link="fr3_link1"/>
    <origin xyz="0 0 0.333" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.7437" upper="2.7437" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.3" deceleration_limit="6.0"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="4.206399e-05" gear_ratio="120"/>
  </joint>
  <joint name="fr3_joint2" type="revolute">
    <parent link="fr3_link1"/>
    <child link="fr3_link2"/>
    <origin xyz="0 0 0" rpy="-1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.7837" upper="1.7837" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.2" deceleration_limit="2.585"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="4.206399e-05" gear_ratio="120"/>
  </joint>
  <joint name="fr3_joint3" type="revolute">
    <parent link="fr3_link2"/>
    <child link="fr3_link3"/>
    <origin xyz="0 -0.316 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9007" upper="2.9007" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.2" deceleration_limit="3.5"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="3.211626e-05" gear_ratio="120"/>
  </joint>
  <joint name="fr3_joint4" type="revolute">
    <parent link="fr3_link3"/>
    <child link="fr3_link4"/>
    <origin xyz="0.0825 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0421" upper="-0.1518" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.3" deceleration_limit="4.0"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="3.211626e-05" gear_ratio="120"/>
  </joint>
  <joint name="fr3_joint5" type="revolute">
    <parent link="fr3_link4"/>
    <child link="fr3_link5"/>
    <origin xyz="-0.0825 0.384 0" rpy="-1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.8065" upper="2.8065" velocity="5.26" effort="12"/>
    <position_based_velocity_limits velocity_offset="0.35" deceleration_limit="17.0"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="3.211626e-05" gear_ratio="80"/>
  </joint>
  <joint name="fr3_joint6" type="revolute">
    <parent link="fr3_link5"/>
    <child link="fr3_link6"/>
    <origin xyz="0 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="0.5445" upper="4.5169" velocity="4.18" effort="12"/>
    <position_based_velocity_limits velocity_offset="0.35" deceleration_limit="5.5"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="3.211626e-05" gear_ratio="80"/>
  </joint>
  <joint name="fr3_joint7" type="revolute">
    <parent link="fr3_link6"/>
    <child link="fr3_link7"/>
    <origin xyz="0.088 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0159" upper="3.0159" velocity="5.26" effort="12"/>
    <position_based_velocity_limits velocity_offset="0.35" deceleration_limit="17.0"/>
    <dynamics damping="0.003" friction="0.2" motor_inertia="3.211626e-05" gear_ratio="80"/>
  </joint>
  <joint name="fr3_joint8" type="fixed">
    <parent link="fr3_link7"/>
    <child link="fr3_link8"/>
    <origin xyz="0 0 0.107" rpy="0 0 0"/>
  </joint>
  <joint name="fr3_hand_joint" type="fixed">
    <parent link="fr3_link8"/>
    <child link="fr3_hand"/>
    <origin xyz="0 0 0" rpy="0 0 -0.7853981633974483"/>
  </joint>
  <joint name="fr3_hand_tcp_joint" type="fixed">
    <parent link="fr3_hand"/>
    <child link="fr3_hand_tcp"/>
    <origin xyz="0 0 0.1034" rpy="0 0 0"/>
  </joint>
  <joint name="fr3_finger_joint1" type="prismatic">
    <parent link="fr3_hand"/>
    <child link="fr3_leftfinger"/>
    <origin xyz="0 0 0.0584" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" velocity="0.2" effort="100"/>
  </joint>
  <joint name="fr3_finger_joint2" type="prismatic">
    <parent link="fr3_hand"/>
    <child link="fr3_rightfinger"/>
    <origin xyz="0 0 0.0584" rpy="0 0 3.141592653589793"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.04" velocity="0.2" effort="100"/>
    <mimic joint="fr3_finger_joint1"/>
  </joint>
</robot>
