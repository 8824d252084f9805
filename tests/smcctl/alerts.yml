# For `promtool test rules`: each alert is quiet on a healthy host, and fires on a sick one.
rule_files: [../../docs/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'smcsock_all_resets_total{job="well",cause="smcsock"}', values: 3x300}
      - {series: 'smcsock_all_resets_total{job="well",cause="peer_death"}', values: 0x300}
      - {series: 'smcsock_all_degraded_link_groups{job="well"}', values: 0x299 1}
      - {series: 'smcsock_connections_on_tcp{job="well",reason="no_answer"}', values: 9x300}
      - {series: 'smcsock_all_upgrades_total{job="well"}', values: 0+900x300}
      - {series: 'smcsock_all_upgrades_paid_total{job="well"}', values: 0+800x300}
      - {series: 'smcsock_all_paused_processes{job="well"}', values: 0x290 1x9}
      - {series: 'smcsock_all_resets_total{job="sick",cause="smcsock"}', values: 0x299 1}
      - {series: 'smcsock_all_resets_total{job="sick",cause="peer_death"}', values: 0x299 1}
      - {series: 'smcsock_all_degraded_link_groups{job="sick"}', values: 1x300}
      - {series: 'smcsock_connections_on_tcp{job="sick",reason="key_unsafe"}', values: 1x300}
      - {series: 'smcsock_all_upgrades_total{job="sick"}', values: 0+900x300}
      - {series: 'smcsock_all_upgrades_paid_total{job="sick"}', values: 0+9x300}
      - {series: 'smcsock_all_paused_processes{job="sick"}', values: 1x300}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{job="sick"}', value: 6}
