# The events of one clip. Empty means that the model looked and found none.

std_msgs/Header header  # of the clip's newest frame
Event[] events
