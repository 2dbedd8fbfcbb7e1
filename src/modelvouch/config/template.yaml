# yaml-language-server: $schema=./modelvouch.schema.json
# Run `modelvouch audit --dry-run` to check this file and see what an audit would cost.
# `modelvouch settings` lists every key, with its default and its meaning.
# ${NAME} takes a variable from the environment, or from a .env file beside this one.

format: 1
state_dir: .modelvouch   # where evidence is kept, readable by you alone

endpoints:
  # The endpoint you trust: the model's maker, or your own server.
  official:
    base_url: https://api.example.com/v1
    model: example-model
    api_key: ${OFFICIAL_API_KEY}
    # price: {input: 2.0, cached_input: 0.2, output: 8.0, currency: USD}   # per million tokens

  # An endpoint that claims to serve the same model. Add as many as you like.
  reseller:
    base_url: https://api.example.net/v1
    model: example-model
    api_key: ${RESELLER_API_KEY}
    # protocol: openai      # or responses, or anthropic
    # profile: vllm         # for your own server: vllm, sglang, llama.cpp or ollama
    # quota: {requests_per_minute: 600, tokens_per_minute: 400000}
    # concurrency: 8
    # timeout: 120s         # for one attempt
    # retries: 2
    # headers: {X-Team: platform}
    # extra_body: {enable_thinking: false}

audit:
  reference: official
  # candidates: [reseller]      # default: every other endpoint
  # tolerance: same-precision   # or 8-bit, same-model or a number
  # control: another-endpoint   # a second host that you know to be honest
  # max_context: 32000          # the longest prompt that the checks send
  # accept: [model_name_mismatch]   # findings that fail no one

# watch: {interval: 6h, daily_cost: 1.0}   # for `modelvouch watch`

gateway:   # for `modelvouch serve`
  listen: 127.0.0.1:8080
  # rules: [{name: short, max_context: 2000, to: reseller}, {name: default, to: official}]
  # fallback: reseller
  # aliases: {old-model: reseller}   # a name that clients send, and who answers it

# To move the gateway's traffic to another endpoint, uncomment the rest. Then run
# `modelvouch probe`, `modelvouch eval DATASET`, `modelvouch rollout start` and `modelvouch serve`.

# guard: {pii: redact}   # replace personal data before anything goes upstream

# eval:
#   gates: {bleu: 20%, errors: 4pp, bias: off}   # how much worse the candidate may be
#   # bias: {classifier: default}                # what the bias gates need

# rollout:
#   reference: official
#   candidate: reseller
#   stages:
#     - shadow                                  # copies; no client sees their answers
#     - canary: {max_context: 2000, hold: 24h}  # short requests first
#     - canary: {max_context: max, hold: 24h}
#   gates: {bias: off}   # until you have a detector in eval.bias
