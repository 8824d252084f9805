# Prometheus alert rules for `smcctl stats --prometheus`. operations.md says what to do about each.
groups:
  - name: smcsock
    rules:
      - alert: SmcsockResetConnections
        expr: increase(smcsock_all_resets_total{cause="smcsock"}[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: smcsock has reset connections that TCP would have kept.

      - alert: SmcsockPeersDie
        expr: increase(smcsock_all_resets_total{cause="peer_death"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Peers have been killed with their connections open.

      - alert: SmcsockLinkLost
        expr: smcsock_all_degraded_link_groups > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A link group has lost one of its links.

      - alert: SmcsockMisconfigured
        expr: |
          sum without (pid, command) (smcsock_connections_on_tcp{
            reason=~"key_.*|locked_memory|no_descriptors|no_memory|no_thread|ring_budget|kernel|no_sock_diag|shared_dir|control_blocked|link_failed|peer_version|peer_misbehaved"
          }) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A fault or a limit keeps connections on TCP: {{ $labels.reason }}."

      - alert: SmcsockUpgradesDoNotPay
        expr: |
          rate(smcsock_all_upgrades_total[30m]) > 1
          and rate(smcsock_all_upgrades_paid_total[30m]) < 0.25 * rate(smcsock_all_upgrades_total[30m])
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Most upgrades cost more than they save.

      - alert: SmcsockLeftPaused
        expr: smcsock_all_paused_processes > 0
        for: 1d
        labels:
          severity: info
        annotations:
          summary: Processes have been paused for a day.
