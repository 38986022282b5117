{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{- merge (include "jagfeed.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # Makes the job "jagfeed", as the alerts and the dashboard expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "jagfeed.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
{{- end }}
