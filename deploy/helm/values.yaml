# Where the records go, as s3://NAME?region=REGION, gs://NAME or azblob://NAME. Required.
bucket: ""

image:
  repository: virga
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Cluster properties, such as num.partitions: 12.
properties: {}

# A Secret whose keys become variables of every node, such as AWS_ACCESS_KEY_ID.
# Workload identity needs none.
envSecret: ""

# A Secret with the key "secret", from which nodes derive mutual TLS. By default
# the chart makes one and keeps it. Name your own where the chart is rendered
# without a cluster, as by helm template: each rendering would make a new one.
clusterSecret: ""

serviceAccount:
  # Workload identity goes here, such as eks.amazonaws.com/role-arn.
  annotations: {}

podLabels: {}
podAnnotations: {}

service:
  type: ClusterIP
  annotations: {}
  # host:port of the Service as clients see it. Default: its name in the cluster.
  advertise: ""

gateway:
  memory: 2Gi # Virga's budget; keep the limit at least a quarter above it
  resources:
    requests: {cpu: "1", memory: 3Gi}
    limits: {memory: 3Gi}
  replicas: 2 # without autoscaling
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 20
    cpuPercent: 60
  nodeSelector: {}
  tolerations: []

# These nodes hold the metadata, and the disks of local and tiered topics.
metadata:
  replicas: 3 # 3 or 5
  memory: 1Gi
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  disk:
    size: 50Gi
    storageClass: ""
  nodeSelector: {}
  tolerations: []
