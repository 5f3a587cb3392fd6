# One region of a describe request, with what the model says of it.

string id  # its number in the request, from 1
string category
string caption
vision_msgs/BoundingBox2D bbox
