{{- range list "gateway" "metadata" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "virga.name" $ }}-{{ . }}
  labels: {{- include "virga.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "virga.selector" (list $ .) | nindent 6 }}
{{- end }}
