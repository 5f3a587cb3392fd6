"""Inferences as JSON and as message fields, for rclpy and rosbags alike."""
