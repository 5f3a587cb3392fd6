summary: a workstation, with Cosmos3-Edge on SGLang
server: sglang
checkpoint: nvidia/Cosmos3-Edge
# The tag of NVIDIA's recipe, which names no release for Cosmos3.
image: lmsysorg/sglang:dev
docker_flags: --gpus all
flags: --model-type llm --tp-size 1 --enable-multimodal
parameters:
  backend: sglang
  max_concurrency: 4
