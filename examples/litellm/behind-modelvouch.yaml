# For the gateway, with LiteLLM behind it. The shop asks for the model `shop`, and the desk for `desk`.
endpoints:
  shop: {base_url: "${LITELLM_URL}", model: orion, api_key: "${SHOP_LITELLM_KEY}"}
  shop-next: {base_url: "${LITELLM_URL}", model: mercury, api_key: "${SHOP_LITELLM_KEY}", max_context: 32000}
  desk: {base_url: "${LITELLM_URL}", model: orion, api_key: "${DESK_LITELLM_KEY}"}
gateway:
  keys: {shop: "${SHOP_KEY}", desk: "${DESK_KEY}"}
rollouts:
  shop:
    clients: [shop]
    reference: shop
    candidate: shop-next
    stages: [{shadow: {percent: 10}}, {canary: {percent: 50}}, canary]
    gates: {bias: off, cost: off}   # until you give a detector and prices
