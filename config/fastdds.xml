<?xml version="1.0" encoding="UTF-8"?>
<!-- Goes with FASTDDS_BUILTIN_TRANSPORTS=UDPv4, for discovery on the subnet. docs/ros.md says why. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="armguard" is_default_profile="true">
    <rtps>
      <builtin>
        <!-- fastdds_localhost.xml says why. -->
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>200000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <defaultUnicastLocatorList>
        <locator>
          <udpv4/>
        </locator>
      </defaultUnicastLocatorList>
      <listenSocketBufferSize>4194304</listenSocketBufferSize>
    </rtps>
  </participant>
  <data_writer profile_name="ros_discovery_info">
    <times>
      <heartbeatPeriod>
        <sec>0</sec>
        <nanosec>100000000</nanosec>
      </heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
