# Prometheus alert rules. docs/monitoring.md has the scrape jobs that they expect: `ottla` and `ottla-console`.
groups:
  - name: ottla-health
    rules:
      - alert: OttlaBrokerDown
        expr: up{job="ottla"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer. Check its process and its log."}
      - alert: OttlaBrokerNotReady
        expr: ottla_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} runs, and serves no clients. Its /ready says why."}
      - alert: OttlaNoSingleController
        expr: count by (cluster_id) (ottla_broker_info{cluster_id!=""}) unless sum by (cluster_id) (ottla_broker_info * on (job, instance) group_left ottla_controller_active) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} has no controller, or several. Check the metadata store."}
      - alert: OttlaMetadataStoreLost
        expr: ottla_metadata_store_up == 0 and ottla_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has lost the metadata store, so no leader can change."}
      - alert: OttlaOfflinePartitions
        expr: ottla_cluster_offline_partitions > 0 and ottla_controller_active == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions have no leader. Run ottla doctor."}
      - alert: OttlaUnderMinIsr
        expr: ottla_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} refuse writes with acks=all."}
      - alert: OttlaUnderReplicated
        expr: ottla_under_replicated_partitions > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} partitions on {{ $labels.instance }} lack a replica. Run ottla doctor."}
      - alert: OttlaOfflineReplicas
        expr: ottla_offline_replicas > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot use {{ $value }} of its logs. See its log."}
      - alert: OttlaIsrFlapping
        expr: rate(ottla_isr_shrinks_total[5m]) > 0 and rate(ottla_isr_expands_total[5m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "Followers of {{ $labels.instance }} keep leaving and returning. Check network and disks."}
      - alert: OttlaDiskFilling
        expr: ottla_disk_usable_bytes / ottla_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.path }} on {{ $labels.instance }} is over 90% full. Shorten retention, or add space."}
      - alert: OttlaBrokerSaturated
        expr: rate(process_cpu_seconds_total{job="ottla"}[5m]) > 0.9 or rate(ottla_loop_lag_seconds_sum[5m]) / rate(ottla_loop_lag_seconds_count[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has used up its one core, or is kept waiting. Add a broker."}
      - alert: OttlaTransactionHanging
        expr: ottla_log_high_watermark > ottla_log_last_stable_offset and changes(ottla_log_last_stable_offset[10m]) == 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "A transaction holds back {{ $labels.topic }}-{{ $labels.partition }}. See ottla transactions."}

  - name: ottla-lag
    rules:
      - alert: OttlaLagUnknown
        expr: up{job="ottla-console"} == 0 or ottla_cluster_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The console at {{ $labels.instance }} is down or cannot reach its cluster, so lag goes unwatched."}
      - alert: OttlaConsumerLagging
        expr: max without (partition) (ottla_consumergroup_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.consumergroup }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}."}
      - alert: OttlaConsumerLagGrowing
        expr: kafka_consumergroup_lag_sum > 10000 and deriv(kafka_consumergroup_lag_sum[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.consumergroup }} is {{ $value }} records behind on {{ $labels.topic }}, and losing ground."}
      - alert: OttlaConsumerStuck
        expr: kafka_consumergroup_lag > 1 and changes(kafka_consumergroup_current_offset[5m]) == 0 and on (job, instance, consumergroup) kafka_consumergroup_members > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.consumergroup }} has members, and does not move on {{ $labels.topic }}-{{ $labels.partition }}."}
