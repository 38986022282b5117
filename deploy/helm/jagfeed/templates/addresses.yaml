# For jobs, so that they follow a change of scale.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-addresses
  labels: {{- include "jagfeed.labels" . | nindent 4 }}
data:
  write: {{ include "jagfeed.writeAddresses" . | quote }}
  read: {{ include "jagfeed.readAddresses" . | quote }}
