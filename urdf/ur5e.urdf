<?xml version="1.0"?>
<!--
  The Universal Robots UR5e with a bare flange. Names, nominal kinematics and limits are the figures of ur_description
  2.4.5, and the masses are from that package too. The boxes and cylinders are our own, sized to enclose its collision
  meshes.
-->
<robot name="ur5e">
  <link name="base_link"/>
  <link name="base_link_inertia">
    <collision>
      <origin xyz="0 0 0.0295"/>
      <geometry><cylinder radius="0.077" length="0.061"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0 0.08"/>
      <geometry><cylinder radius="0.07" length="0.04"/></geometry>
    </collision>
  </link>
  <link name="shoulder_link">
    <inertial>
      <origin xyz="0 -0.00193 -0.02561" rpy="1.5707963267948966 0 0"/>
      <mass value="3.761"/>
      <inertia ixx="0.0070021" ixy="7.3e-07" ixz="-1.053e-05" iyy="0.00648091" iyz="0.00049994" izz="0.00657286"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.004"/>
      <geometry><cylinder radius="0.062" length="0.138"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 -0.038 0.004"/>
      <geometry><box size="0.124 0.076 0.138"/></geometry>
    </collision>
  </link>
  <link name="upper_arm_link">
    <inertial>
      <origin xyz="-0.2125 0 0.11336"/>
      <mass value="8.058"/>
      <inertia ixx="0.0150589" ixy="-5.4e-05" ixz="5.63e-06" iyy="0.333881" iyz="-1.81e-06" izz="0.332472"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.141"/>
      <geometry><cylinder radius="0.062" length="0.14"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.2125 0 0.135"/>
      <geometry><box size="0.425 0.124 0.152"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.425 0 0.135"/>
      <geometry><cylinder radius="0.062" length="0.152"/></geometry>
    </collision>
  </link>
  <link name="forearm_link">
    <inertial>
      <origin xyz="-0.2422 0 0.0265"/>
      <mass value="2.846"/>
      <inertia ixx="0.00399632" ixy="-1.365e-05" ixz="0.00137272" iyy="0.0787925" iyz="-6.6e-06" izz="0.0784851"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.0055"/>
      <geometry><cylinder radius="0.06" length="0.113"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.07 0 0.0055"/>
      <geometry><box size="0.14 0.12 0.113"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.205 0 0.0055"/>
      <geometry><box size="0.13 0.106 0.113"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.3311 0 0.0055"/>
      <geometry><box size="0.1222 0.094 0.113"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.3922 0 0.0055"/>
      <geometry><cylinder radius="0.042" length="0.113"/></geometry>
    </collision>
  </link>
  <link name="wrist_1_link">
    <inertial>
      <origin xyz="0 -0.01634 -0.0018" rpy="1.5707963267948966 0 0"/>
      <mass value="1.37"/>
      <inertia ixx="0.00165491" ixy="-2.82e-06" ixz="-4.38e-06" iyy="0.00135962" iyz="0.00010157" izz="0.00126279"/>
    </inertial>
    <collision>
      <origin xyz="0 0.002 0" rpy="1.5707963267948966 0 0"/>
      <geometry><cylinder radius="0.041" length="0.112"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 0.002 -0.0375"/>
      <geometry><box size="0.082 0.112 0.075"/></geometry>
    </collision>
  </link>
  <link name="wrist_2_link">
    <inertial>
      <origin xyz="0 0.01634 -0.0018" rpy="-1.5707963267948966 0 0"/>
      <mass value="1.3"/>
      <inertia ixx="0.00135617" ixy="-2.74e-06" ixz="4.44e-06" iyy="0.00127827" iyz="-5.048e-05" izz="0.00096614"/>
    </inertial>
    <collision>
      <origin xyz="0 -0.002 0" rpy="1.5707963267948966 0 0"/>
      <geometry><cylinder radius="0.041" length="0.112"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 -0.002 -0.0235"/>
      <geometry><box size="0.082 0.112 0.047"/></geometry>
    </collision>
  </link>
  <link name="wrist_3_link">
    <inertial>
      <origin xyz="0 0 -0.001159"/>
      <mass value="0.365"/>
      <inertia ixx="0.00018694" ixy="6e-08" ixz="-1.7e-07" iyy="0.00018908" iyz="-9.2e-07" izz="0.00025756"/>
    </inertial>
    <collision>
      <origin xyz="0 0 -0.0234"/>
      <geometry><cylinder radius="0.039" length="0.0472"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 -0.037 -0.0235"/>
      <geometry><box size="0.044 0.014 0.047"/></geometry>
    </collision>
  </link>
  <link name="flange"/>
  <link name="tool0"/>
  <link name="base"/>
  <joint name="base_link-base_link_inertia" type="fixed">
    <parent link="base_link"/>
    <child link="base_link_inertia"/>
    <origin xyz="0 0 0" rpy="0 0 3.141592653589793"/>
  </joint>
  <joint name="shoulder_pan_joint" type="revolute">
    <parent link="base_link_inertia"/>
    <child link="shoulder_link"/>
    <origin xyz="0 0 0.1625" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.283185307179586" upper="6.283185307179586" velocity="3.141592653589793" effort="150"/>
  </joint>
  <joint name="shoulder_lift_joint" type="revolute">
    <parent link="shoulder_link"/>
    <child link="upper_arm_link"/>
    <origin xyz="0 0 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.283185307179586" upper="6.283185307179586" velocity="3.141592653589793" effort="150"/>
  </joint>
  <joint name="elbow_joint" type="revolute">
    <parent link="upper_arm_link"/>
    <child link="forearm_link"/>
    <origin xyz="-0.425 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.141592653589793" upper="3.141592653589793" velocity="3.141592653589793" effort="150"/>
  </joint>
  <joint name="wrist_1_joint" type="revolute">
    <parent link="forearm_link"/>
    <child link="wrist_1_link"/>
    <origin xyz="-0.3922 0 0.1333" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.283185307179586" upper="6.283185307179586" velocity="3.141592653589793" effort="28"/>
  </joint>
  <joint name="wrist_2_joint" type="revolute">
    <parent link="wrist_1_link"/>
    <child link="wrist_2_link"/>
    <origin xyz="0 -0.0997 0" rpy="1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.283185307179586" upper="6.283185307179586" velocity="3.141592653589793" effort="28"/>
  </joint>
  <joint name="wrist_3_joint" type="revolute">
    <parent link="wrist_2_link"/>
    <child link="wrist_3_link"/>
    <origin xyz="0 0.0996 0" rpy="-1.5707963267948966 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.283185307179586" upper="6.283185307179586" velocity="3.141592653589793" effort="28"/>
  </joint>
  <joint name="wrist_3-flange" type="fixed">
    <parent link="wrist_3_link"/>
    <child link="flange"/>
    <origin xyz="0 0 0" rpy="0 -1.5707963267948966 -1.5707963267948966"/>
  </joint>
  <joint name="flange-tool0" type="fixed">
    <parent link="flange"/>
    <child link="tool0"/>
    <origin xyz="0 0 0" rpy="1.5707963267948966 0 1.5707963267948966"/>
  </joint>
  <joint name="base_link-base_fixed_joint" type="fixed">
    <parent link="base_link"/>
    <child link="base"/>
    <origin xyz="0 0 0" rpy="0 0 3.141592653589793"/>
  </joint>
</robot>
