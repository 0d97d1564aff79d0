# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a well process, another job that is down, and troubles that pass
    interval: 1m
    input_series:
      - {series: 'up{job="dredge",instance="a"}', values: 1x60}
      - {series: 'up{job="other",instance="b"}', values: 0x60}
      - {series: 'dredge_listing_failing{job="dredge",instance="a"}', values: 0x20 1x4 0x35}
      - {series: dredge_last_look_timestamp_seconds, values: 0+60x60}
      - {series: 'dredge_table_state{table="db.t",state="failing"}', values: _x15 1x10 stale}
      - {series: 'dredge_tables{state="blocked"}', values: 1x60}
      - {series: 'dredge_job_runs_total{job_name="compaction",outcome="failed"}', values: 0+1x60}
      - {series: 'dredge_job_runs_total{job_name="compaction",outcome="done"}', values: 0+9x60}
      - {series: 'dredge_job_runs_total{job_name="check",outcome="failed"}', values: 0x5 1x55}
      - {series: 'dredge_job_runs_total{job_name="check",outcome="done"}', values: 0x60}
      - {series: dredge_oldest_due_seconds, values: 0+60x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: no target at all
    interval: 1m
    alert_rule_test:
      - alertname: DredgeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: &down {summary: "dredge is not running, or cannot be scraped."}

  - name: one of two processes goes down, and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="dredge",instance="a"}', values: 1x4 0x60}
      - {series: 'up{job="dredge",instance="b"}', values: 1x24 0x40}
      - {series: 'dredge_listing_failing{job="dredge",instance="a"}', values: 0x4 stale}
      - {series: 'dredge_listing_failing{job="dredge",instance="b"}', values: 0x24 stale}
    alert_rule_test:
      - alertname: DredgeDown
        eval_time: 20m
        exp_alerts:
          - {exp_labels: {severity: critical, job: dredge, instance: a}, exp_annotations: *down}
      - alertname: DredgeDown
        eval_time: 50m
        exp_alerts:
          - {exp_labels: {severity: critical, job: dredge, instance: a}, exp_annotations: *down}
          - {exp_labels: {severity: critical, job: dredge, instance: b}, exp_annotations: *down}

  - name: troubles that last
    interval: 1m
    input_series:
      - {series: dredge_listing_failing, values: 1x30}
      - {series: dredge_last_look_timestamp_seconds, values: 60x30}
      - {series: 'dredge_table_state{table="db.a",state="damaged"}', values: 1x30}
      - {series: 'dredge_table_state{table="db.retried",state="failing"}', values: 1x14 stale _ 1x13}
      - {series: 'dredge_table_state{table="db.c",state="blocked"}', values: 1x30}
      - {series: 'dredge_job_runs_total{job_name="expiry",outcome="failed"}', values: 0+2x30}
      - {series: 'dredge_job_runs_total{job_name="expiry",outcome="done"}', values: 500+1x30}
      - {series: dredge_oldest_due_seconds, values: 25200x30}
    alert_rule_test:
      - alertname: DredgeListingFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: dredge cannot list the warehouse's tables. The status page has the error.}
      - alertname: DredgeStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "dredge has stopped looking at tables. Read /healthz, and restart it."}
      - alertname: DredgeTableDamaged
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, table: db.a, state: damaged}
            exp_annotations: {summary: "db.a lacks a file that it needs, and is left alone. Run dredge check on it."}
      - alertname: DredgeTableFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, table: db.retried, state: failing}
            exp_annotations: {summary: The maintenance of db.retried keeps failing. Its status page has the error.}
      - alertname: DredgeJobFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job_name: expiry}
            exp_annotations: {summary: Most runs of expiry in the last hour have failed.}
      - alertname: DredgeFallingBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Work has waited 7h 0m 0s for its turn. Raise the limits in the configuration."}

  - name: blocked for a day
    interval: 4m
    input_series:
      - {series: 'dredge_tables{state="blocked"}', values: 2x400}
      - {series: 'dredge_tables{state="healthy"}', values: 9x400}
    alert_rule_test:
      - alertname: DredgeTablesBlocked
        eval_time: 1d
        exp_alerts:
          - exp_labels: {severity: info, state: blocked}
            exp_annotations: {summary: "Work that dredge cannot do has been due for a day. Blocked tables: 2."}
