# AFL: one-token answers in the twelve built-in contexts. Copy this file and pass --config.
afl:
  samples_per_context: 50
  temperature: 1.0
  reference:
    endpoint: https://api.deepseek.com/chat/completions
    api_key: ${DEEPSEEK_API_KEY}
    model: deepseek-chat
  vendors:
    - name: deepseek-self
      base_url: https://api.deepseek.com
      path: /chat/completions
      api_key: ${DEEPSEEK_API_KEY}
      model: deepseek-chat
    # Check that this is the version that deepseek-chat stands for today.
    - name: siliconflow
      base_url: https://api.siliconflow.cn
      api_key: ${SILICONFLOW_API_KEY}
      model: deepseek-ai/DeepSeek-V3.2
