{{/* A CronJob's name may have 52 characters. */}}
{{- define "dredge.name" -}}
{{ contains "dredge" .Release.Name | ternary .Release.Name (print .Release.Name "-dredge") | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "dredge.selector" -}}
app.kubernetes.io/name: dredge
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "dredge.metadata" -}}
name: {{ include "dredge.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "dredge.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "dredge.args" -}}
- maintain
- {{ print "--warehouse=" (required "set warehouse to the warehouse's URI" .Values.warehouse) | quote }}
- --config=/etc/dredge/dredge.yaml
- --log_format=json
{{- if eq .Values.kind "Deployment" }}
- --watch
- --listen=:9464
{{- end }}
{{- if .Values.dryRun }}
{{- if eq .Values.kind "Deployment" }}
{{- fail "dryRun is for one pass; set kind to CronJob" }}
{{- end }}
- --dry_run
{{- end }}
{{- range $key, $value := .Values.catalogConf }}
{{- /* Helm would write a large number as 1e+06. */}}
{{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
{{- if and (regexMatch "(?i)(password|secret|token|(secret|access).?key)$" $key) (not (hasPrefix "${" $text)) }}
{{- fail (printf "catalogConf %s would show in the pod's arguments; put it in envSecret's Secret, and write ${env:NAME}" $key) }}
{{- end }}
- {{ printf "--catalog_conf=%s=%s" $key $text | quote }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
