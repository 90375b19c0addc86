{{/* Takes (list $ COMPONENT). These mistakes would show only under load. */}}
{{- define "virga.checkResources" -}}
{{- $own := get (first .).Values (last .) -}}
{{- $limit := dig "resources" "limits" "memory" "" $own -}}
{{- $bytes := include "virga.bytes" $limit | float64 -}}
{{- if and $bytes (lt $bytes (mulf (include "virga.bytes" $own.memory) 1.25)) -}}
{{- fail (printf "%[1]s.memory is %[2]s, so %[1]s.resources.limits.memory must be at least a quarter more, and not %[3]v" (last .) $own.memory $limit) -}}
{{- end -}}
{{- if and (dig "autoscaling" "enabled" false $own) (not (or (dig "resources" "requests" "cpu" "" $own) (dig "resources" "limits" "cpu" "" $own))) -}}
{{- fail "the autoscaler needs gateway.resources.requests.cpu" -}}
{{- end -}}
{{- end }}

{{/* A quantity such as 1.5Gi in bytes, or 0 if it has no such unit. */}}
{{- define "virga.bytes" -}}
{{- $number := toString . | regexFind "^[0-9.]+" -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- mulf $number (toString . | trimPrefix $number | get $units) -}}
{{- end }}
