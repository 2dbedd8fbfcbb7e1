# For LiteLLM, in front of the gateway. Allow each team only its own model.
model_list:
  - model_name: shop-chat
    litellm_params:
      model: openai/auto
      api_base: os.environ/GATEWAY_URL   # such as http://127.0.0.1:8080/v1
      api_key: os.environ/SHOP_KEY
  - model_name: desk-chat
    litellm_params:
      model: openai/auto
      api_base: os.environ/GATEWAY_URL
      api_key: os.environ/DESK_KEY
router_settings:
  num_retries: 0   # The gateway has retried already.
general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  forward_client_headers_to_llm_api: true   # for x-session-id
