image:
  # No image is published: build the Dockerfile, and push it to a registry of yours.
  repository: jagfeed
  # Default: the chart's appVersion, with "-cuda" if there are GPUs.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Servers that take writes, each with a volume of its own. A dataset is spread over those that
# there were when it was loaded.
shards: 1
# Read-only servers for each shard. Trainers read from these if there are any. Unless the storage
# is shared, each starts as a copy of its shard's volume, so add them after loading.
replicas: 0

# Kubernetes lets none of these change after the install.
storage:
  size: 100Gi
  # Default: the cluster's.
  className: ""
  # Replicas mount their shard's volume, which must be of a class that has ReadWriteMany.
  # Otherwise the class must be able to clone a volume.
  shared: false

tls:
  enabled: true
  # Has tls.crt and tls.key. Default: RELEASE-tls.
  secretName: ""
tokens:
  enabled: true
  # Has the token files "writers" and "readers". Default: RELEASE-tokens.
  secretName: ""
# Needed to switch either of those off.
insecure: false

# For each server. The memory limit bounds its page cache too.
resources:
  requests:
    cpu: "2"
    memory: 8Gi
  limits:
    memory: 8Gi
gpus: 0

# More settings for the servers, such as JAGFEED_MAX_STREAMS.
env:
  JAGFEED_LOG_FORMAT: json

networkPolicy:
  enabled: true
  # Who may reach the servers, and who their metrics, which need no token. Empty means nobody.
  clients:
    - podSelector:
        matchLabels:
          jagfeed-client: "true"
  scrapers:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
