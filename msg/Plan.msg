# What to do next. Advice for a planner, not a motor command.

std_msgs/Header header  # of the frame that the plan was made from
string goal
string next_action
string[] steps          # empty for the next_action task
