# Prometheus alert rules. After a change: scripts/promtool test rules deploy/alerts_test.yaml
groups:
  - name: spout
    rules:
      - alert: SpoutNoReadyMember
        expr: max by (group) (spout_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.group }} is ready. A member's /readyz says why."

      # It resolves by itself after an hour. Leave out groups that run with --until-end.
      - alert: SpoutGroupGone
        expr: max by (group) (max_over_time(spout_ready[1h])) unless max by (group) (spout_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.group }} reports metrics any more."

      - alert: SpoutDownstreamOut
        expr: max by (group, topic) (spout_breaker_open) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has paused {{ $labels.topic }} because its handler keeps failing."

      - alert: SpoutPartitionUnreadable
        expr: max by (group, topic, partition) (spout_partition_unreadable) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} cannot read {{ $labels.topic }}/{{ $labels.partition }}. The member's log says why."

      - alert: SpoutRecordStuck
        expr: |
          max by (group, topic, partition) (spout_partition_stuck) > 0
          and max by (group, topic, partition) (changes(spout_partition_committed_offset[5m])) == 0
          unless on (group, topic) spout_breaker_open == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A record holds back the offset of {{ $labels.group }} in {{ $labels.topic }}/{{ $labels.partition }}. Run spout why."

      # Not lag, which one stuck record makes grow while all the others finish.
      - alert: SpoutFallingBehind
        expr: |
          sum by (group) (spout_unfinished) > 1000
          and sum by (group) (spout_unfinished) > sum by (group) (spout_unfinished offset 10m)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.group }} has grown for half an hour."

      # The first line catches what a new member counted before its first scrape.
      - alert: SpoutDeadLetters
        expr: |
          sum by (group) (
            (spout_records_total{outcome="dead_lettered"} > 0 unless spout_records_total{outcome="dead_lettered"} offset 15m)
            or increase(spout_records_total{outcome="dead_lettered"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has given up on records. Run spout dlq list."

      - alert: SpoutRecordsVanished
        expr: |
          sum by (group) (
            (spout_records_total{outcome="vanished"} > 0 unless spout_records_total{outcome="vanished"} offset 15m)
            or increase(spout_records_total{outcome="vanished"}[15m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records left the log before {{ $labels.group }} finished them. The member's log has their offsets."

      - alert: SpoutCommitsFailing
        expr: sum by (group) (increase(spout_commit_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits of {{ $labels.group }} keep failing, so a crash would repeat more."

      - alert: SpoutCheckpointDegraded
        expr: max by (group, topic, partition) (spout_partition_checkpoint_degraded) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The checkpoint of {{ $labels.group }} in {{ $labels.topic }}/{{ $labels.partition }} does not fit, so a restart would repeat finished records."

      - alert: SpoutRebalancingOften
        expr: max by (group) (increase(spout_rebalances_total[10m])) > 10
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Partitions of {{ $labels.group }} keep moving between members."
