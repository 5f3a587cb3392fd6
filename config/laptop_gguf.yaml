summary: a computer with no GPU, with Cosmos-Reason2-2B in Q4_K_M on llama.cpp
memory_gb: 4
server: llamacpp
checkpoint: Kbenkhaled/Cosmos-Reason2-2B-GGUF:Q4_K_M
# One slot lets questions about a frame share its encoding. --cache-ram would keep 8 GiB of old prompts otherwise.
flags: --ctx-size 8192 --parallel 1 --cache-ram 0
parameters:
  backend: llamacpp
  timeout_sec: 300.0
  stream:
    caption: {max_image_tokens: 256}
    # llama.cpp places boxes and points well only from about 1024 image tokens.
    detections: {max_image_tokens: 1024}
    trajectory: {max_image_tokens: 1024}
