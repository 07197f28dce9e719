# Prometheus rules, for a scrape job named postgate.
# Every replica reports the database's gauges alike, hence `max`. Counters are its own, hence `sum`.
groups:
  - name: postgate
    rules:
      - alert: PostgateDown
        expr: absent(up{job="postgate"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No postgate process answers.

      - alert: PostgateDatabaseDown
        expr: postgate_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its database."

      - alert: PostgateChannelDown
        expr: |
          max by (tenant, channel) (postgate_channel_receiving) == 0
          or max by (tenant, channel) (postgate_channel_sending) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Channel {{ $labels.channel }} cannot receive or cannot send. Run `postgate status`."

      - alert: PostgateAgentDown
        expr: max by (tenant, agent) (postgate_agent_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica can reach agent {{ $labels.agent }}. Run `postgate doctor`."

      - alert: PostgateAnswerOverdue
        expr: max(postgate_oldest_owed_answer_seconds) > 900
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An answer has been owed for over 15 minutes. Run `postgate status`.

      - alert: PostgatePostsLost
        expr: |
          sum by (tenant, channel) (
            increase(postgate_posts_total{kind=~"answer|message", state=~"failed|expired"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Posts on {{ $labels.channel }} were given up. Run `postgate audit list --state failed,expired`."

      - alert: PostgatePostsInDoubt
        expr: max(postgate_owed_posts{state="in_doubt"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Posts have been in doubt for 15 minutes. Run `postgate audit list --state in_doubt`.

      - alert: PostgateTurnsFailing
        expr: |
          sum by (tenant, agent) (rate(postgate_turns_total{outcome="failed"}[10m]))
          / sum by (tenant, agent) (rate(postgate_turns_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the turns of {{ $labels.agent }} fail."

      - alert: PostgateVacuumHeldBack
        expr: max(postgate_old_transaction_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open for half an hour, which slows delivery. Run `postgate status`.
