# The record of one inference, whether or not it succeeded.

uint8 STATUS_UNKNOWN=0
uint8 STATUS_OK=1
uint8 STATUS_TRUNCATED=2      # the answer was cut off or began to loop
uint8 STATUS_UNPARSEABLE=3    # the answer does not have the task's form
uint8 STATUS_NO_FRAME=4       # the camera is silent, or its frames are corrupt
uint8 STATUS_BAD_REQUEST=5
uint8 STATUS_BUSY=6           # too many requests wait, here or at the server
uint8 STATUS_TIMEOUT=7
uint8 STATUS_CANCELLED=8
uint8 STATUS_NOT_READY=9      # the model is loading, the server is away, or the node is inactive
uint8 STATUS_BACKEND_ERROR=10

std_msgs/Header header    # the first camera's newest frame
std_msgs/Header[] frames  # every frame shown
uint32 image_width        # of the header's frame
uint32 image_height
string[] cameras
string request_id
string stream
string task
string prompt
string model
uint8 status
string message            # the cause and the fix, where something went wrong
string answer
string reasoning

# The task fills one of these.
vision_msgs/Detection2DArray detections
vision_msgs/Detection3DArray detections_3d  # metres, optical frame; centre on the visible surface; matched by id
Trajectory trajectory
Plan plan
Verdict verdict
Event[] events
Region[] regions

uint32 prompt_tokens      # 0 where the backend does not say
uint32 completion_tokens
float32 queue_sec         # waiting for a turn and a frame
float32 first_token_sec   # from the end of that wait; NaN if no token came
float32 latency_sec       # from the end of that wait to the result
diagnostic_msgs/KeyValue[] extras
