# For LiteLLM, behind the gateway. Each model has one deployment, so that a gate measures one thing.
model_list:
  - model_name: orion
    litellm_params:
      model: openai/orion-3
      api_base: os.environ/ORION_URL
      api_key: os.environ/ORION_KEY
  - model_name: mercury
    litellm_params:
      model: openai/mercury-1
      api_base: os.environ/MERCURY_URL
      api_key: os.environ/MERCURY_KEY
router_settings:
  num_retries: 0   # A retry here would hide a failure from the gates.
general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
