{{- define "jagfeed.groupSelector" -}}
{{ include "jagfeed.selector" .root }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{/*
Servers behind one name. It takes root, name, count and readOnly and, for replicas, the source:
their shard's claim.
*/}}
{{- define "jagfeed.group" -}}
{{- $storage := .root.Values.storage -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  labels: {{- include "jagfeed.labels" .root | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "jagfeed.groupSelector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7455}
    - {name: metrics, port: 7456}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .name }}
  labels: {{- include "jagfeed.labels" .root | nindent 4 }}
spec:
  serviceName: {{ .name }}
  replicas: {{ int .count }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "jagfeed.groupSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "jagfeed.groupSelector" . | nindent 8 }}
      annotations: {{ toJson .root.Values.podAnnotations }}
    spec: {{- include "jagfeed.pod" . | nindent 6 }}
  {{- if not (and .readOnly $storage.shared) }}
  # A shard's volume outlives the release. A copy that did would come back out of date.
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: {{ ternary "Delete" "Retain" .readOnly }}
    whenScaled: {{ ternary "Delete" "Retain" .readOnly }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [{{ ternary "ReadWriteMany" "ReadWriteOnce" $storage.shared }}]
        {{- with $storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        {{- with .source }}
        dataSource: {kind: PersistentVolumeClaim, name: {{ . }}}
        {{- end }}
        resources:
          requests:
            storage: {{ $storage.size }}
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  labels: {{- include "jagfeed.labels" .root | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "jagfeed.groupSelector" . | nindent 6 }}
{{- end }}
