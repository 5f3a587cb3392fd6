summary: a workstation, with Cosmos3-Edge on TensorRT-LLM
server: trtllm
checkpoint: nvidia/Cosmos3-Edge
image: nvcr.io/nvidia/tensorrt-llm/release:1.4.0rc2
docker_flags: --gpus all --ulimit memlock=-1 --ulimit stack=67108864
flags: --max_num_tokens 32768
parameters:
  backend: trtllm
  max_concurrency: 4
  # This server does not report it.
  context_tokens: 32768
