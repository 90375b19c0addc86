{{- $metadata := list . "metadata" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "virga.name" . }}-metadata
  labels: {{- include "virga.selector" $metadata | nindent 4 }}
spec:
  replicas: {{ .Values.metadata.replicas }}
  serviceName: {{ include "virga.name" . }}-metadata
  # No node is ready without the others.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "virga.selector" $metadata | nindent 6 }}
  template:
    metadata: {{- include "virga.podMetadata" $metadata | nindent 6 }}
    spec:
      {{- include "virga.podSpec" $metadata | nindent 6 }}
      containers:
        - {{- include "virga.container" $metadata | nindent 10 }}
            - --roles=metadata,storage
            - --data-dir=/var/lib/virga
            - --cluster-advertise=$(POD_NAME){{ include "virga.peerSuffix" . }}
          ports:
            - {name: cluster, containerPort: 9093}
            - {name: http, containerPort: 9644}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.metadata.disk.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.metadata.disk.size }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "virga.name" . }}-metadata
  labels: {{- include "virga.selector" $metadata | nindent 4 }}
spec:
  clusterIP: None
  # Nodes must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {{- include "virga.selector" $metadata | nindent 4 }}
  ports:
    - {name: cluster, port: 9093}
