{{- if eq .Values.kind "Deployment" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dredge.metadata" . | nindent 2 }}
spec:
  # A second process would be safe, but would repeat the work of the first.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "dredge.selector" . | nindent 6 }}
  template:
    {{- include "dredge.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dredge.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "dredge.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
{{- end }}
