{{- define "dredge.pod" -}}
{{- $watch := eq .Values.kind "Deployment" -}}
metadata:
  labels:
    {{- merge (include "dredge.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- /* dredge reads its configuration once, so a change must replace the pod. */}}
    {{- $annotations := merge (dict "checksum/config" (toYaml .Values.config | sha256sum)) .Values.podAnnotations }}
    {{- if $watch }}
    {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464") }}
    {{- end }}
    {{- toYaml $annotations | nindent 4 }}
spec:
  restartPolicy: {{ $watch | ternary "Always" "Never" }}
  serviceAccountName: {{ .Values.serviceAccount.name | default (include "dredge.name" .) }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 60
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- with index $.Values $key }}
  {{ $key }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: dredge
      image: {{ required "set image to one that was built from dredge's Dockerfile" .Values.image | quote }}
      args:
        {{- include "dredge.args" . | nindent 8 }}
      {{- with .Values.env }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.envSecret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      {{- if $watch }}
      ports:
        - {name: http, containerPort: 9464}
      {{- /* The page and the metrics are most wanted while /healthz fails, so readiness does not ask it. */}}
      readinessProbe:
        tcpSocket: {port: http}
      livenessProbe:
        httpGet: {path: /livez, port: http}
        periodSeconds: 30
        timeoutSeconds: 10
        failureThreshold: 6
      {{- end }}
      volumeMounts:
        - {name: config, mountPath: /etc/dredge, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- if .Values.filesSecret }}
        - {name: secrets, mountPath: /var/run/secrets/dredge, readOnly: true}
        {{- end }}
        {{- with .Values.volumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ include "dredge.name" . }}}
    - name: tmp
      emptyDir: {sizeLimit: {{ quote .Values.tmpSizeLimit }}}
    {{- with .Values.filesSecret }}
    - name: secrets
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- with .Values.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
