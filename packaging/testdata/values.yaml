# The chart's optional values, for its test.
config:
  limits: {requests_per_second: 2000000}
  defaults:
    window: 22:00-06:00
  rules:
    - name: busy shop
      tables: 'shop\..*'
      jobs: {compaction: on, orphan_removal: off}
      retention: {time: 1d, min: 2}
catalogConf:
  s3.secret-key: ${env:LAKE_SECRET}
  s3.path.style.access: true
  s3.connection.timeout: 2000000
extraArgs: [--commit_guard=conditional, --excluding_tables, 'shop\.customers']
envSecret: lake
filesSecret: lake-files
env: [{name: TZ, value: Europe/Berlin}]
imagePullSecrets: [{name: registry}]
serviceAccount:
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/dredge"}
volumes: [{name: lake, persistentVolumeClaim: {claimName: lake}}]
volumeMounts: [{name: lake, mountPath: /lake}]
podAnnotations: {prometheus.io/scrape: "false"}
podLabels: {team: data}
nodeSelector: {pool: batch}
tolerations: [{key: batch, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: flink}}}]
