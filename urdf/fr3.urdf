<?xml version="1.0"?>
<!--
  The Franka FR3 with its hand. Dimensions, finger boxes and limits are the figures of franka_description 1.0.1 and
  libfranka. The meshes are convex solids that scripts/fit_model fits around Franka's collision meshes.
-->
<robot name="fr3">
  <link name="base"/>
  <joint name="fr3_base_joint" type="fixed">
    <parent link="base"/>
    <child link="fr3_link0"/>
  </joint>
  <link name="fr3_link0">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link0.obj"/></geometry></collision>
  </link>
  <link name="fr3_link1">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link1.obj"/></geometry></collision>
  </link>
  <link name="fr3_link2">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link2.obj"/></geometry></collision>
  </link>
  <link name="fr3_link3">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link3.obj"/></geometry></collision>
  </link>
  <link name="fr3_link4">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link4.obj"/></geometry></collision>
  </link>
  <link name="fr3_link5">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link5.obj"/></geometry></collision>
  </link>
  <link name="fr3_link6">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link6.obj"/></geometry></collision>
  </link>
  <link name="fr3_link7">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_link7.obj"/></geometry></collision>
  </link>
  <link name="fr3_link8"/>
  <link name="fr3_hand">
    <collision><geometry><mesh filename="package://armguard_mcp/urdf/meshes/fr3_hand.obj"/></geometry></collision>
  </link>
  <link name="fr3_hand_tcp"/>
  <link name="fr3_leftfinger">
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
  </joint>
  <joint name="fr3_joint2" type="revolute">
    <parent link="fr3_link1"/>
    <child link="fr3_link2"/>
    <origin xyz="0 0 0" rpy="-1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.7837" upper="1.7837" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.2" deceleration_limit="2.585"/>
  </joint>
  <joint name="fr3_joint3" type="revolute">
    <parent link="fr3_link2"/>
    <child link="fr3_link3"/>
    <origin xyz="0 -0.316 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9007" upper="2.9007" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.2" deceleration_limit="3.5"/>
  </joint>
  <joint name="fr3_joint4" type="revolute">
    <parent link="fr3_link3"/>
    <child link="fr3_link4"/>
    <origin xyz="0.0825 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0421" upper="-0.1518" velocity="2.62" effort="87"/>
    <position_based_velocity_limits velocity_offset="0.3" deceleration_limit="4.0"/>
  </joint>
  <joint name="fr3_joint5" type="revolute">
    <parent link="fr3_link4"/>
    <child link="fr3_link5"/>
    <origin xyz="-0.0825 0.384 0" rpy="-1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.8065" upper="2.8065" velocity="5.26" effort="12"/>
    <position_based_velocity_limits velocity_offset="0.35" deceleration_limit="17.0"/>
  </joint>
  <joint name="fr3_joint6" type="revolute">
    <parent link="fr3_link5"/>
    <child link="fr3_link6"/>
    <origin xyz="0 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="0.5445" upper="4.5169" velocity="4.18" effort="12"/>
    <position_based_velocity_limits velocity_offset="0.35" deceleration_limit="5.5"/>
  </joint>
  <joint name="fr3_joint7" type="revolute">
    <parent link="fr3_link6"/>
    <child link="fr3_link7"/>
    <origin xyz="0.088 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0159" upper="3.0159" velocity="5.26" effort="12"/>
    <position_based_velocity_limits velocity_offset="0.35" deceleration_limit="17.0"/>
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
