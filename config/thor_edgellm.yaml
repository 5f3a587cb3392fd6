summary: Jetson Thor, with Cosmos-Reason2-2B in FP8 on TensorRT-Edge-LLM
board: Thor
memory_gb: 8
server: edgellm
checkpoint: nvidia/Cosmos-Reason2-2B:fp8
# The engines are built for these sizes. The default of 1024 image tokens holds only three frames.
flags: >-
  --max-input-len 6144 --max-kv-cache-capacity 8192 --max-image-tokens 4096 --max-image-tokens-per-image 1024
parameters:
  backend: trt_edgellm
  request_image_tokens: 4096
  # The server runs one request at a time, and a frame would grow old in its queue.
  max_concurrency: 1
