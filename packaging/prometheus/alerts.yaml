# Alerts for "dredge maintain --watch". Name this file under rule_files in prometheus.yml.
groups:
  - name: dredge
    rules:
      - alert: DredgeDown
        # A target that has served dredge's metrics does not answer, or no target serves them.
        expr: (up == 0 and on (job, instance) present_over_time(dredge_listing_failing[1d])) or on () absent(dredge_listing_failing)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: dredge is not running, or cannot be scraped.

      - alert: DredgeStalled
        # The time is 0 until the first look, which "for" allows for.
        expr: time() - dredge_last_look_timestamp_seconds > 15 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: dredge has stopped looking at tables. Read /healthz, and restart it.

      - alert: DredgeListingFailing
        expr: dredge_listing_failing == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: dredge cannot list the warehouse's tables. The status page has the error.

      - alert: DredgeTableDamaged
        expr: dredge_table_state{state="damaged"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.table }} lacks a file that it needs, and is left alone. Run dredge check on it."

      - alert: DredgeTableFailing
        # A table is not failing while it is tried again, which must not start the wait anew.
        expr: present_over_time(dredge_table_state{state="failing"}[5m])
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The maintenance of {{ $labels.table }} keeps failing. Its status page has the error."

      - alert: DredgeJobFailing
        expr: >-
          (increase(dredge_job_runs_total{outcome="failed"}[1h]) >= 3)
          > ignoring (outcome) increase(dredge_job_runs_total{outcome="done"}[1h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most runs of {{ $labels.job_name }} in the last hour have failed."

      - alert: DredgeTablesBlocked
        expr: dredge_tables{state="blocked"} > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Work that dredge cannot do has been due for a day. Blocked tables: {{ $value }}."

      - alert: DredgeFallingBehind
        expr: dredge_oldest_due_seconds > 6 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Work has waited {{ $value | humanizeDuration }} for its turn. Raise the limits in the configuration."
