# promtool test rules alerts_test.yml
# Each alert stays quiet until its time is up, and then fires for the bad series alone.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="millrace",instance="bad"}', values: 0x40}
      - {series: 'up{job="millrace",instance="good"}', values: 1x40}
      - {series: 'up{job="other",instance="bad"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceDown, eval_time: 1m, exp_alerts: []}
      - alertname: MillraceDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: bad cannot be scraped
              description: Check that the broker runs, and that http.listener is an address that Prometheus can reach.
  - interval: 1m
    input_series:
      - {series: 'millrace_ready{job="millrace",instance="bad"}', values: 0x40}
      - {series: 'millrace_ready{job="millrace",instance="good"}', values: 1x40}
    alert_rule_test:
      - {alertname: MillraceNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceNotReady
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad is not serving clients
              description: Its /readyz says why.
  - interval: 1m
    input_series:
      - {series: 'millrace_scrape_complete{job="millrace",instance="bad"}', values: 0x40}
      - {series: 'millrace_scrape_complete{job="millrace",instance="good"}', values: 0x40}
      - {series: 'millrace_ready{job="millrace",instance="bad"}', values: 1x40}
      - {series: 'millrace_ready{job="millrace",instance="good"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceLoopStuck, eval_time: 1m, exp_alerts: []}
      - alertname: MillraceLoopStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: A loop of bad does not answer
              description: A write to a disk is probably blocked. Look at the kernel log.
  - interval: 1m
    input_series:
      - {series: 'millrace_controller{job="bad",instance="a"}', values: 0x40}
      - {series: 'millrace_controller{job="bad",instance="b"}', values: 0x40}
      - {series: 'millrace_controller{job="good",instance="a"}', values: 1x40}
      - {series: 'millrace_controller{job="good",instance="b"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceNoSingleController, eval_time: 1m, exp_alerts: []}
      - alertname: MillraceNoSingleController
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: bad}
            exp_annotations:
              summary: bad has no controller, or several
              description: No leader can be elected without one. Check ZooKeeper, and that the job holds one cluster.
  - interval: 1m
    input_series:
      - {series: 'millrace_controller_silence_seconds{job="millrace",instance="bad"}', values: 31x40}
      - {series: 'millrace_controller_silence_seconds{job="millrace",instance="good"}', values: 2x40}
    alert_rule_test:
      - {alertname: MillraceControllerUnheard, eval_time: 1m, exp_alerts: []}
      - alertname: MillraceControllerUnheard
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad does not hear from the controller
              description: Check the network to the inter-broker listeners and to ZooKeeper.
  - interval: 1m
    input_series:
      - {series: 'millrace_cluster_offline_partitions{job="bad",instance="a"}', values: 2x40}
      - {series: 'millrace_cluster_offline_partitions{job="bad",instance="b"}', values: 2x40}
      - {series: 'millrace_cluster_offline_partitions{job="good",instance="a"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceOfflinePartitions, eval_time: 0m, exp_alerts: []}
      - alertname: MillraceOfflinePartitions
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: bad}
            exp_annotations:
              summary: bad has partitions without a leader
              description: They take no reads or writes. Run millrace explain.
  - interval: 1m
    input_series:
      - {series: 'millrace_under_min_isr_partitions{job="millrace",instance="bad"}', values: 1x40}
      - {series: 'millrace_under_min_isr_partitions{job="millrace",instance="good"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceUnderMinIsr, eval_time: 0m, exp_alerts: []}
      - alertname: MillraceUnderMinIsr
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad}
            exp_annotations:
              summary: Partitions led by bad refuse acks=-1
              description: Too few replicas are in sync. Bring the missing brokers back.
  - interval: 1m
    input_series:
      - {series: 'millrace_under_replicated_partitions{job="millrace",instance="bad"}', values: 1x40}
      - {series: 'millrace_under_replicated_partitions{job="millrace",instance="good"}', values: 1x5 0x35}
    alert_rule_test:
      - {alertname: MillraceUnderReplicated, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceUnderReplicated
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: Partitions led by bad lack a replica
              description: A follower is down or behind. Run millrace cluster status.
  - interval: 1m
    input_series:
      - {series: 'millrace_isr_shrinks_total{job="millrace",instance="bad"}', values: 0+1x40}
      - {series: 'millrace_isr_shrinks_total{job="millrace",instance="good"}', values: 0x25 500x15}
    alert_rule_test:
      - {alertname: MillraceIsrFlapping, eval_time: 4m, exp_alerts: []}
      - alertname: MillraceIsrFlapping
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: Followers of bad keep falling out of sync
              description: Look for a slow disk or network on the followers.
  - interval: 1m
    input_series:
      - {series: 'millrace_disk_failed{job="millrace",instance="bad",folder="/data"}', values: 1x40}
      - {series: 'millrace_disk_failed{job="millrace",instance="good",folder="/data"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceDiskFailed, eval_time: 0m, exp_alerts: []}
      - alertname: MillraceDiskFailed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad, folder: /data}
            exp_annotations:
              summary: /data on bad has failed
              description: Its replicas are offline. Replace the disk and restart the broker.
  - interval: 1m
    input_series:
      - {series: 'millrace_disk_full{job="millrace",instance="bad",folder="/data"}', values: 1x40}
      - {series: 'millrace_disk_full{job="millrace",instance="good",folder="/data"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceDiskFull, eval_time: 0m, exp_alerts: []}
      - alertname: MillraceDiskFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: millrace, instance: bad, folder: /data}
            exp_annotations:
              summary: /data on bad refuses writes
              description: Delete records or topics, lower the retention, or add space.
  - interval: 1m
    input_series:
      - {series: 'millrace_disk_free_bytes{job="millrace",instance="bad",folder="/data"}', values: 140x40}
      - {series: 'millrace_disk_free_bytes{job="millrace",instance="good",folder="/data"}', values: 160x40}
      - {series: 'millrace_disk_reserve_bytes{job="millrace",instance="bad",folder="/data"}', values: 50x40}
      - {series: 'millrace_disk_reserve_bytes{job="millrace",instance="good",folder="/data"}', values: 50x40}
      - {series: 'millrace_disk_size_bytes{job="millrace",instance="bad",folder="/data"}', values: 1000x40}
      - {series: 'millrace_disk_size_bytes{job="millrace",instance="good",folder="/data"}', values: 1000x40}
    alert_rule_test:
      - {alertname: MillraceDiskFilling, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad, folder: /data}
            exp_annotations:
              summary: /data on bad has less than a tenth left
              description: Lower the retention, move replicas away, or add space.
  - interval: 1m
    input_series:
      - {series: 'millrace_offline_replicas{job="millrace",instance="bad"}', values: 1x40}
      - {series: 'millrace_offline_replicas{job="millrace",instance="good"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceOfflineReplicas, eval_time: 4m, exp_alerts: []}
      - alertname: MillraceOfflineReplicas
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad has logs that stopped or would not open
              description: The broker's log names them, and the cause.
  - interval: 1m
    input_series:
      - {series: 'millrace_damaged_replicas{job="millrace",instance="bad"}', values: 1x40}
      - {series: 'millrace_damaged_replicas{job="millrace",instance="good"}', values: 1x3 0x37}
    alert_rule_test:
      - {alertname: MillraceDamage, eval_time: 14m, exp_alerts: []}
      - alertname: MillraceDamage
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad has damaged records that it cannot mend
              description: No replica that is running has a good copy. The broker's log names the offsets.
  - interval: 1m
    input_series:
      - {series: 'millrace_upkeep_alarms{job="millrace",instance="bad",task="compaction"}', values: 1x40}
      - {series: 'millrace_upkeep_alarms{job="millrace",instance="good",task="compaction"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceUpkeepFailing, eval_time: 14m, exp_alerts: []}
      - alertname: MillraceUpkeepFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad, task: compaction}
            exp_annotations:
              summary: compaction keeps failing on bad
              description: The broker's log names the partitions, and the cause.
  - interval: 1m
    input_series:
      - {series: 'millrace_group_lag_seconds{job="millrace",instance="a",group="late",topic="t"}', values: 601x40}
      - {series: 'millrace_group_has_members{job="millrace",instance="a",group="late"}', values: 1x40}
      - {series: 'millrace_group_lag_seconds{job="millrace",instance="a",group="prompt",topic="t"}', values: 5x40}
      - {series: 'millrace_group_has_members{job="millrace",instance="a",group="prompt"}', values: 1x40}
      - {series: 'millrace_group_lag_seconds{job="millrace",instance="a",group="left",topic="t"}', values: 9000x40}
      - {series: 'millrace_group_has_members{job="millrace",instance="a",group="left"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceGroupBehind, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceGroupBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, group: late, topic: t}
            exp_annotations:
              summary: late is over ten minutes behind in t
              description: Run millrace explain on the group.
  - interval: 1m
    input_series:
      - {series: 'millrace_request_duration_seconds_bucket{job="millrace",instance="bad",api="Produce",le="1"}', values: 0+90x40}
      - {series: 'millrace_request_duration_seconds_bucket{job="millrace",instance="good",api="Produce",le="1"}', values: 0+100x40}
      - {series: 'millrace_request_duration_seconds_bucket{job="millrace",instance="bad",api="Produce",le="2.5"}', values: 0+100x40}
      - {series: 'millrace_request_duration_seconds_bucket{job="millrace",instance="good",api="Produce",le="2.5"}', values: 0+100x40}
      - {series: 'millrace_request_duration_seconds_bucket{job="millrace",instance="bad",api="Produce",le="+Inf"}', values: 0+100x40}
      - {series: 'millrace_request_duration_seconds_bucket{job="millrace",instance="good",api="Produce",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: MillraceProduceSlow, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceProduceSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad, api: Produce}
            exp_annotations:
              summary: Over 1% of Produce requests take bad more than a second
              description: Look at its disks, and at how far its followers are behind.
  - interval: 1m
    input_series:
      - {series: 'millrace_request_errors_total{job="millrace",instance="bad",api="Produce",error="not_enough_replicas"}', values: 0+6x40}
      - {series: 'millrace_request_errors_total{job="millrace",instance="good",api="Produce",error="not_enough_replicas"}', values: 0+4x40}
      - {series: 'millrace_requests_total{job="millrace",instance="bad",api="Produce"}', values: 0+100x40}
      - {series: 'millrace_requests_total{job="millrace",instance="good",api="Produce"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: MillraceProduceFailing, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceProduceFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad fails over 5% of Produce requests
              description: The error label of millrace_request_errors_total says why.
  - interval: 1m
    input_series:
      - {series: 'millrace_logins_refused_total{job="millrace",instance="bad"}', values: 0+120x40}
      - {series: 'millrace_logins_refused_total{job="millrace",instance="good"}', values: 0+6x40}
    alert_rule_test:
      - {alertname: MillraceLoginsRefused, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceLoginsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad refuses more than a login a second
              description: The broker's log names the addresses.
  - interval: 1m
    input_series:
      - {series: 'millrace_connections_refused_total{job="millrace",instance="bad"}', values: 0+1x40}
      - {series: 'millrace_connections_refused_total{job="millrace",instance="good"}', values: 7x40}
    alert_rule_test:
      - {alertname: MillraceConnectionsRefused, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceConnectionsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad turns connections away
              description: The broker's log names the limit.
  - interval: 1m
    input_series:
      - {series: 'millrace_request_memory_bytes{job="millrace",instance="bad"}', values: 81x40}
      - {series: 'millrace_request_memory_bytes{job="millrace",instance="good"}', values: 79x40}
      - {series: 'millrace_request_memory_limit_bytes{job="millrace",instance="bad"}', values: 100x40}
      - {series: 'millrace_request_memory_limit_bytes{job="millrace",instance="good"}', values: 100x40}
    alert_rule_test:
      - {alertname: MillraceRequestMemoryTight, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceRequestMemoryTight
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad is short of memory for requests
              description: Look for clients that send large requests or read replies slowly, or raise queued.max.request.bytes.
  - interval: 1m
    input_series:
      - {series: 'process_open_fds{job="millrace",instance="bad"}', values: 71x40}
      - {series: 'process_open_fds{job="millrace",instance="good"}', values: 69x40}
      - {series: 'process_max_fds{job="millrace",instance="bad"}', values: 100x40}
      - {series: 'process_max_fds{job="millrace",instance="good"}', values: 100x40}
      - {series: 'millrace_info{job="millrace",instance="bad"}', values: 1x40}
      - {series: 'millrace_info{job="millrace",instance="good"}', values: 1x40}
    alert_rule_test:
      - {alertname: MillraceDescriptorsRunningOut, eval_time: 9m, exp_alerts: []}
      - alertname: MillraceDescriptorsRunningOut
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: millrace, instance: bad}
            exp_annotations:
              summary: bad is running out of descriptors
              description: Raise its limit on open files.
  - interval: 1m
    input_series:
      - {series: 'millrace_metrics_left_out{job="millrace",instance="bad",kind="topics"}', values: 3x40}
      - {series: 'millrace_metrics_left_out{job="millrace",instance="good",kind="topics"}', values: 0x40}
    alert_rule_test:
      - {alertname: MillraceMetricsLeftOut, eval_time: 19m, exp_alerts: []}
      - alertname: MillraceMetricsLeftOut
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, job: millrace, instance: bad, kind: topics}
            exp_annotations:
              summary: bad has more topics than its metrics list
              description: Totals still cover all topics. Lag may be missing for some groups.
