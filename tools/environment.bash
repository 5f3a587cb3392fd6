# Activates $venv. Sourced by tools/setup and tools/run.
export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
if [ -d "$venv/share/ament_index" ]; then  # ROS came from wheels
  export AMENT_PREFIX_PATH=$venv CMAKE_PREFIX_PATH=$venv
  export ROS_AUTOMATIC_DISCOVERY_RANGE=${ROS_AUTOMATIC_DISCOVERY_RANGE:-LOCALHOST}
fi
