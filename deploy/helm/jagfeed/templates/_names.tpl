{{/* Matches every server of the release. */}}
{{- define "jagfeed.selector" -}}
app.kubernetes.io/name: jagfeed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "jagfeed.labels" -}}
{{ include "jagfeed.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Addresses, in the order of the shards and with spaces between. */}}
{{- define "jagfeed.writeAddresses" -}}
{{- range $shard := until (int .Values.shards) -}}
{{ if $shard }} {{ end }}{{ $.Release.Name }}-{{ $shard }}.{{ $.Release.Name }}.{{ $.Release.Namespace }}.svc:7455
{{- end -}}
{{- end }}

{{- define "jagfeed.readAddresses" -}}
{{- if .Values.replicas -}}
{{- range $shard := until (int .Values.shards) -}}
{{ if $shard }} {{ end }}{{ $.Release.Name }}-read-{{ $shard }}.{{ $.Release.Namespace }}.svc:7455
{{- end -}}
{{- else -}}
{{ include "jagfeed.writeAddresses" . }}
{{- end -}}
{{- end }}

{{- define "jagfeed.tlsSecret" -}}
{{ .Values.tls.secretName | default (print .Release.Name "-tls") }}
{{- end }}

{{- define "jagfeed.tokenSecret" -}}
{{ .Values.tokens.secretName | default (print .Release.Name "-tokens") }}
{{- end }}
