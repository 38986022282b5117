{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "jagfeed.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "jagfeed.selector" . | nindent 6 }}
  # With no rule for egress, since a server dials nothing.
  policyTypes: [Ingress, Egress]
  ingress:
    {{- /* A rule with no peers would let everyone in. */}}
    {{- range $port, $peers := dict "grpc" .Values.networkPolicy.clients "metrics" .Values.networkPolicy.scrapers }}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from: {{ toJson $peers }}
    {{- end }}
    {{- end }}
{{- end }}
