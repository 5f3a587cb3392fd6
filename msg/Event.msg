# Something that happened in a clip, on the clock of the camera's stamps.

builtin_interfaces/Time start
builtin_interfaces/Time end
string caption
