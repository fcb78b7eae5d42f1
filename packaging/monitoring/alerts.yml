# Prometheus alert rules. They expect one job for each cluster, with a name that starts with "millrace".
groups:
  - name: millrace-availability
    rules:
      - alert: MillraceDown
        expr: up{job=~"millrace.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Check that the broker runs, and that http.listener is an address that Prometheus can reach.
      - alert: MillraceNotReady
        expr: millrace_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not serving clients"
          description: Its /readyz says why.
      - alert: MillraceLoopStuck
        expr: millrace_scrape_complete == 0 and millrace_ready == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A loop of {{ $labels.instance }} does not answer"
          description: A write to a disk is probably blocked. Look at the kernel log.
      - alert: MillraceNoSingleController
        expr: sum by (job) (millrace_controller) != 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no controller, or several"
          description: No leader can be elected without one. Check ZooKeeper, and that the job holds one cluster.
      - alert: MillraceControllerUnheard
        expr: millrace_controller_silence_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear from the controller"
          description: Check the network to the inter-broker listeners and to ZooKeeper.
      - alert: MillraceOfflinePartitions
        expr: max by (job) (millrace_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has partitions without a leader"
          description: They take no reads or writes. Run millrace explain.
  - name: millrace-replication
    rules:
      - alert: MillraceUnderMinIsr
        expr: millrace_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions led by {{ $labels.instance }} refuse acks=-1"
          description: Too few replicas are in sync. Bring the missing brokers back.
      - alert: MillraceUnderReplicated
        expr: millrace_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partitions led by {{ $labels.instance }} lack a replica"
          description: A follower is down or behind. Run millrace cluster status.
      - alert: MillraceIsrFlapping
        expr: changes(millrace_isr_shrinks_total[15m]) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Followers of {{ $labels.instance }} keep falling out of sync"
          description: Look for a slow disk or network on the followers.
  - name: millrace-disks
    rules:
      - alert: MillraceDiskFailed
        expr: millrace_disk_failed == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.folder }} on {{ $labels.instance }} has failed"
          description: Its replicas are offline. Replace the disk and restart the broker.
      - alert: MillraceDiskFull
        expr: millrace_disk_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.folder }} on {{ $labels.instance }} refuses writes"
          description: Delete records or topics, lower the retention, or add space.
      - alert: MillraceDiskFilling
        expr: (millrace_disk_free_bytes - millrace_disk_reserve_bytes) / millrace_disk_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.folder }} on {{ $labels.instance }} has less than a tenth left"
          description: Lower the retention, move replicas away, or add space.
      - alert: MillraceOfflineReplicas
        expr: millrace_offline_replicas > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has logs that stopped or would not open"
          description: The broker's log names them, and the cause.
      - alert: MillraceDamage
        expr: millrace_damaged_replicas > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has damaged records that it cannot mend"
          description: No replica that is running has a good copy. The broker's log names the offsets.
      - alert: MillraceUpkeepFailing
        expr: millrace_upkeep_alarms > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} keeps failing on {{ $labels.instance }}"
          description: The broker's log names the partitions, and the cause.
  - name: millrace-clients
    rules:
      - alert: MillraceGroupBehind
        expr: >-
          max by (job, group, topic) (millrace_group_lag_seconds) > 600
          and on (job, group) millrace_group_has_members == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is over ten minutes behind in {{ $labels.topic }}"
          description: Run millrace explain on the group.
      - alert: MillraceProduceSlow
        expr: histogram_quantile(0.99, rate(millrace_request_duration_seconds_bucket{api="Produce"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of Produce requests take {{ $labels.instance }} more than a second"
          description: Look at its disks, and at how far its followers are behind.
      - alert: MillraceProduceFailing
        expr: >-
          sum by (job, instance) (rate(millrace_request_errors_total{api="Produce"}[5m]))
          / sum by (job, instance) (rate(millrace_requests_total{api="Produce"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of Produce requests"
          description: The error label of millrace_request_errors_total says why.
      - alert: MillraceLoginsRefused
        expr: rate(millrace_logins_refused_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses more than a login a second"
          description: The broker's log names the addresses.
      - alert: MillraceConnectionsRefused
        expr: rate(millrace_connections_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns connections away"
          description: The broker's log names the limit.
  - name: millrace-resources
    rules:
      - alert: MillraceRequestMemoryTight
        expr: millrace_request_memory_bytes / millrace_request_memory_limit_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of memory for requests"
          description: Look for clients that send large requests or read replies slowly, or raise queued.max.request.bytes.
      - alert: MillraceDescriptorsRunningOut
        expr: process_open_fds / process_max_fds > 0.7 and on (job, instance) millrace_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of descriptors"
          description: Raise its limit on open files.
      - alert: MillraceMetricsLeftOut
        expr: millrace_metrics_left_out > 0
        for: 20m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has more {{ $labels.kind }} than its metrics list"
          description: Totals still cover all topics. Lag may be missing for some groups.
