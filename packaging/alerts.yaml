# Example Prometheus alerts. Scrape /metrics of every controller in a job named ebb. Only the leader
# reports groups, so the rules drop the instance label, and an alert lasts through a change of leader.
groups:
  - name: ebb
    rules:
      - alert: EbbGroupHalted
        expr: max without (instance, state) (ebb_group_state{state="halted"}) == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.stack }}/{{ $labels.group }} is halted"
          description: "Nothing is removed or replaced until a person answers. See: ebb why {{ $labels.stack }}/{{ $labels.group }}"

      - alert: EbbGroupDegraded
        expr: max without (instance, state) (ebb_group_state{state="degraded"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stack }}/{{ $labels.group }} has been degraded for 5 minutes"
          description: "See: ebb why {{ $labels.stack }}/{{ $labels.group }}"

      # ebb renews its own certificates with a third of their life left, so they set this off only if that fails.
      - alert: EbbCertificateExpiring
        expr: |
          max without (instance) (ebb_certificate_expiry_timestamp_seconds) - time()
            < clamp_max(max without (instance) (ebb_certificate_life_seconds) / 4, 14 * 86400)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.stack }}/{{ $labels.group }} expires soon"
          description: "Clients cannot connect once it has. See: ebb status {{ $labels.stack }}/{{ $labels.group }}"

      - alert: EbbSnapshotOld
        expr: |
          time() - max without (instance) (ebb_snapshot_timestamp_seconds)
            > 2 * (max without (instance) (ebb_snapshot_interval_seconds) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stack }}/{{ $labels.group }} has missed two snapshots"
          description: "A restore would lose all that was written since. See: ebb status {{ $labels.stack }}/{{ $labels.group }}"

      # While no controller leads, the alerts above are silent.
      - alert: EbbLeaderless
        expr: absent(ebb_leader{job="ebb"} == 1)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "No ebb controller leads"
          description: "Instances run on, but nothing is repaired or changed. The controllers are down, or have lost quorum."

      - alert: EbbStoreFull
        expr: ebb_store_writable == 0
        labels: {severity: page}
        annotations:
          summary: "The disk of ebb's store is full on {{ $labels.instance }}"
          description: "The controller changes nothing until there is room."
