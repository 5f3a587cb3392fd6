summary: any machine, with a server that runs elsewhere; set base_url, and backend unless it is vLLM
parameters:
  backend: vllm
