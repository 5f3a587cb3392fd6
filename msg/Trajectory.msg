# A path for the end effector, in pixels of the frame. Advice for a planner, not a motor command.

std_msgs/Header header  # of the frame that the path was made from
string goal
uint32 image_width
uint32 image_height
vision_msgs/Point2D[] points
