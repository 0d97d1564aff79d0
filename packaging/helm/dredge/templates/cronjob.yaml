{{- if eq .Values.kind "CronJob" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "dredge.metadata" . | nindent 2 }}
spec:
  schedule: {{ quote .Values.schedule }}
  timeZone: {{ quote .Values.timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next scheduled run takes up whatever this one leaves.
      backoffLimit: 0
      activeDeadlineSeconds: {{ int64 .Values.activeDeadlineSeconds }}
      template:
        {{- include "dredge.pod" . | nindent 8 }}
{{- end }}
