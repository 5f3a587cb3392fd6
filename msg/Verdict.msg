# The answer to a yes/no question. Treat STATE_UNKNOWN as the unsafe answer.

uint8 STATE_UNKNOWN=0
uint8 STATE_NO=1
uint8 STATE_YES=2

std_msgs/Header header   # of the frame; an UNKNOWN on a stream is stamped when it is sent
string question
uint8 state
float32 probability      # of yes; NaN if there is none, also where the verdict is unused
string message           # why it is unknown
