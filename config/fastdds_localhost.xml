<?xml version="1.0" encoding="UTF-8"?>
<!-- Discovery on localhost, by UDP alone. Goes with ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT: see docs/ros.md. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>loopback_udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>4194304</receiveBufferSize>
      <!-- How many processes of one domain are looked for on a host. ROS uses the same number. -->
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <interfaceWhiteList>
        <address>127.0.0.1</address>
      </interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="armguard" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>loopback_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <!-- A newcomer's socket overflows with what the whole cell tells it, so it can miss a node until that node next
             announces itself. By default that takes up to 3 s, which is longer than `ros2` commands and rqt wait. -->
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>200000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
        <!-- With a unicast locator of its own, a participant uses no multicast. -->
        <metatrafficUnicastLocatorList>
          <locator>
            <udpv4/>
          </locator>
        </metatrafficUnicastLocatorList>
        <initialPeersList>
          <locator>
            <udpv4>
              <address>127.0.0.1</address>
            </udpv4>
          </locator>
        </initialPeersList>
      </builtin>
    </rtps>
  </participant>
  <!-- This topic carries the nodes' names. A newcomer that missed them would wait 3 s for those too. -->
  <data_writer profile_name="ros_discovery_info">
    <times>
      <heartbeatPeriod>
        <sec>0</sec>
        <nanosec>100000000</nanosec>
      </heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
