summary: Jetson AGX Orin, with Cosmos-Reason2-2B in FP8 on vLLM
board: AGX Orin
server: vllm
checkpoint: ngc:nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8
image: ghcr.io/nvidia-ai-iot/vllm:latest-jetson-orin
# NVIDIA's flags, but for memory, which the robot shares: its recipe takes 0.8, and 4 GiB more for old images.
flags: >-
  --max-model-len 8192 --reasoning-parser qwen3 --media-io-kwargs '{"video": {"num_frames": -1}}'
  --enable-prefix-caching --gpu-memory-utilization 0.3 --mm-processor-cache-gb 1
parameters:
  backend: vllm
  max_concurrency: 4
