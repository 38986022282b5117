{{- if gt (len .Release.Name) 42 }}
{{- fail "the release's name must be at most 42 characters, to leave room in the Pods' labels" }}
{{- end }}
{{ include "jagfeed.group" (dict "root" $ "name" .Release.Name "count" .Values.shards "readOnly" false) }}
{{- if .Values.replicas }}
{{- range $shard := until (int .Values.shards) }}
{{- $name := printf "%s-read-%d" $.Release.Name $shard }}
{{- $source := printf "data-%s-%d" $.Release.Name $shard }}
---
{{ include "jagfeed.group" (dict "root" $ "name" $name "count" $.Values.replicas "readOnly" true "source" $source) }}
{{- end }}
{{- end }}
