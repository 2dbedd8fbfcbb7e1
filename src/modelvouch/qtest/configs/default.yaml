# EFL: digit sequences from each vendor, scored by the tester. Copy this file and pass --config.
tests:
  - name: deepseek
    result_dir: ${AIG_API_CHECKER_DATA_DIR}/qtest/result/json
    runs_per_question: 2
    digits: 100
    temperature: 0.6
    vendor_max_workers: 2
    tester:
      base_url: https://api.deepseek.com/chat/completions
      api_key: ${DEEPSEEK_API_KEY}
      model: deepseek-chat
      max_workers: 2
      request_delay: 0.3
      timeout_sec: 45
    vendors:
      - name: deepseek-self
        base_url: https://api.deepseek.com
        path: /chat/completions
        api_key: ${DEEPSEEK_API_KEY}
        model: deepseek-chat
      # Check that this is the version that deepseek-chat stands for today.
      - name: siliconflow
        base_url: https://api.siliconflow.cn
        path: /v1/chat/completions
        api_key: ${SILICONFLOW_API_KEY}
        model: deepseek-ai/DeepSeek-V3.2
  - name: kimi
    result_dir: ${AIG_API_CHECKER_DATA_DIR}/qtest/result/json
    runs_per_question: 2
    digits: 100
    temperature: 0.6
    vendor_max_workers: 2
    tester:
      base_url: https://api.moonshot.cn/v1/chat/completions
      api_key: ${MOONSHOT_API_KEY}
      model: kimi-k2.5
      max_workers: 2
      request_delay: 0.3
      timeout_sec: 45
    vendors:
      - name: moonshot-self
        base_url: https://api.moonshot.cn
        path: /v1/chat/completions
        api_key: ${MOONSHOT_API_KEY}
        model: kimi-k2.5
      - name: siliconflow-kimi
        base_url: https://api.siliconflow.cn
        path: /v1/chat/completions
        api_key: ${SILICONFLOW_API_KEY}
        model: Pro/moonshotai/Kimi-K2.5
report:
  patterns: ["${AIG_API_CHECKER_DATA_DIR}/qtest/result/json/*.json"]
  output_rank_csv: ${AIG_API_CHECKER_DATA_DIR}/qtest/result/summary/vendors_rank.csv
  output_long_csv: ${AIG_API_CHECKER_DATA_DIR}/qtest/result/summary/runs_long.csv
  output_json: ${AIG_API_CHECKER_DATA_DIR}/qtest/result/summary/vendors_rank.json
