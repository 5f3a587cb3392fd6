# Text about a frame.

std_msgs/Header header  # of the frame that the text is about
string prompt
string text             # ends in an ellipsis (U+2026) if the model was cut off
