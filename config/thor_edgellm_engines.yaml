summary: Jetson Thor, with TensorRT engines for edgellm_batch and the older Edge-LLM server
board: Thor
memory_gb: 8
server: edgellm_engines
checkpoint: nvidia/Cosmos-Reason2-2B:fp8
parameters:
  backend: trt_edgellm
  # This server reports neither.
  model_family: reason2
  context_tokens: 6144
