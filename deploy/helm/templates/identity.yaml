apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "virga.name" . }}
  labels: {{- include "virga.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if not .Values.clusterSecret }}
{{- $name := include "virga.clusterSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "virga.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  secret: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" (randAlphaNum 48 | b64enc) }}
{{- end }}
