"""The nodes: the only room that imports ROS."""
