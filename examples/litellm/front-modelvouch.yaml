# For the gateway, with LiteLLM in front of it. Only the shop's traffic is moved.
endpoints:
  orion: {base_url: "${ORION_URL}", model: orion-3, api_key: "${ORION_KEY}"}
  mercury: {base_url: "${MERCURY_URL}", model: mercury-1, api_key: "${MERCURY_KEY}", max_context: 32000}
gateway:
  keys: {shop: "${SHOP_KEY}", desk: "${DESK_KEY}"}
  rules: [{name: default, to: orion}]
rollouts:
  shop:
    clients: [shop]
    reference: orion
    candidate: mercury
    stages: [{shadow: {percent: 10}}, {canary: {percent: 50}}, canary]
    gates: {bias: off, cost: off}   # until you give a detector and prices
