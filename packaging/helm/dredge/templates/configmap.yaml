apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dredge.metadata" . | nindent 2 }}
data:
  dredge.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
