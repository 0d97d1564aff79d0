# The warehouse's URI. Required.
warehouse: ""

# Required. No image is published: build the Dockerfile, and push it to your registry.
image: ""
imagePullSecrets: []

# Deployment keeps running, and serves the status page and metrics. CronJob runs on the schedule.
kind: Deployment
schedule: "17 * * * *"
# The schedule's. That of the tables' writers is config.time_zone.
timeZone: Etc/UTC
# A scheduled run that lasts longer is stopped, so that it cannot hold back the next ones for ever.
activeDeadlineSeconds: 21600

# Show what is due, and change nothing. For a CronJob only.
dryRun: false

# The content of the file for --config.
config: {}

# Settings for --catalog_conf. Give a secret as ${env:NAME} or ${file:/var/run/secrets/dredge/KEY}.
catalogConf: {}

# More flags of "dredge maintain", such as --commit_guard=conditional.
extraArgs: []

# Existing Secrets: one whose keys become environment variables, and one whose keys become files
# in /var/run/secrets/dredge.
envSecret: ""
filesSecret: ""
env: []

serviceAccount:
  # An existing account. Without one the chart makes its own, with these annotations.
  name: ""
  annotations: {}

# For a warehouse on a volume. Set podSecurityContext's user and group to those of its writers.
volumes: []
volumeMounts: []

# The only folder that dredge can write, besides such a volume.
tmpSizeLimit: 4Gi

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
