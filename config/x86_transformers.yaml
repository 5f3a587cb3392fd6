summary: a workstation, with Cosmos-Reason2-2B inside the node
parameters:
  backend: transformers
  model: nvidia/Cosmos-Reason2-2B
  timeout_sec: 120.0
