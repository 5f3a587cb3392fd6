summary: Jetson Thor, with Cosmos3-Edge on vLLM
board: Thor
server: vllm
checkpoint: nvidia/Cosmos3-Edge
image: vllm/vllm-openai:cosmos3
docker_flags: --entrypoint ''
# NVIDIA's flags, and a bound on the cache of old images, which is 4 GiB otherwise.
flags: --trust-remote-code --max-model-len 16384 --gpu-memory-utilization 0.3 --mm-processor-cache-gb 1
parameters:
  backend: vllm
  max_concurrency: 4
