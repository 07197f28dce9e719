# For `promtool test rules`. All is well for 30 minutes, then everything goes wrong.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="postgate", instance="a"}', values: 1x30 0x30}
      - {series: 'up{job="postgate", instance="b"}', values: 0x61}
      - {series: 'postgate_database_up{instance="a"}', values: 1x30 0x30}
      - {series: 'postgate_channel_receiving{channel="deaf"}', values: 1x30 0x30}
      - {series: 'postgate_channel_sending{channel="mute"}', values: 1x30 0x30}
      - {series: 'postgate_agent_up{agent="main", instance="a"}', values: 1x30 0x30}
      - {series: 'postgate_agent_up{agent="main", instance="b"}', values: 0x61}
      - {series: postgate_oldest_owed_answer_seconds, values: 20x30 60+60x30}
      - {series: 'postgate_posts_total{channel="tg", kind="answer", state="failed"}', values: 0x50 1x10}
      - {series: 'postgate_posts_total{channel="tg", kind="progress", state="failed"}', values: 0+1x61}
      - {series: 'postgate_owed_posts{state="in_doubt"}', values: 0x25 1x5 1x30}
      - {series: 'postgate_turns_total{agent="main", outcome="answered"}', values: 0+10x61}
      - {series: 'postgate_turns_total{agent="main", outcome="failed"}', values: 0+1x30 40+10x30}
      - {series: postgate_old_transaction_seconds, values: 0x30 600+60x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="PostgateDown"}', value: 1}
          - {labels: '{alertname="PostgateDatabaseDown"}', value: 1}
          - {labels: '{alertname="PostgateChannelDown"}', value: 2}
          - {labels: '{alertname="PostgateAgentDown"}', value: 1}
          - {labels: '{alertname="PostgateAnswerOverdue"}', value: 1}
          - {labels: '{alertname="PostgatePostsLost"}', value: 1}
          - {labels: '{alertname="PostgatePostsInDoubt"}', value: 1}
          - {labels: '{alertname="PostgateTurnsFailing"}', value: 1}
          - {labels: '{alertname="PostgateVacuumHeldBack"}', value: 1}
