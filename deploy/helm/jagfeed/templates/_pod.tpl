{{/* A server's Pod. It takes the same arguments as jagfeed.group. */}}
{{- define "jagfeed.pod" -}}
{{- $values := .root.Values -}}
{{- $resources := deepCopy ($values.resources | default dict) -}}
{{- if $values.gpus -}}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" (int $values.gpus))) -}}
{{- end -}}
{{- $tag := $values.image.tag | default (print .root.Chart.AppVersion (ternary "-cuda" "" (gt (int $values.gpus) 0))) -}}
automountServiceAccountToken: false
# Those of a Service named jagfeed would look like the server's own variables.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
containers:
  - name: server
    image: {{ print $values.image.repository ":" $tag | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    # Variables and not flags, so that the probes see them too.
    env:
      {{- range $name, $value := include "jagfeed.settings" . | fromYaml }}
      - name: {{ $name }}
        value: {{ $value | quote }}
      {{- end }}
    ports:
      - {name: grpc, containerPort: 7455}
      - {name: metrics, containerPort: 7456}
    # Kubernetes' own gRPC probe cannot use TLS. Copying datasets to a GPU can take minutes.
    {{- range $probe, $failures := dict "startupProbe" 120 "readinessProbe" 2 "livenessProbe" 12 }}
    {{ $probe }}:
      exec:
        command: [jagfeed-server, --check-health]
      periodSeconds: 5
      timeoutSeconds: 10
      failureThreshold: {{ $failures }}
    {{- end }}
    resources: {{- toYaml $resources | nindent 6 }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
    volumeMounts:
      - {name: data, mountPath: /jagfeed-data, readOnly: {{ .readOnly }}}
      {{- if $values.tls.enabled }}
      - {name: tls, mountPath: /run/jagfeed/tls, readOnly: true}
      {{- end }}
      {{- if $values.tokens.enabled }}
      - {name: tokens, mountPath: /run/jagfeed/tokens, readOnly: true}
      {{- end }}
volumes:
  {{- if and .readOnly $values.storage.shared }}
  - name: data
    persistentVolumeClaim: {claimName: {{ .source }}}
  {{- end }}
  {{- if $values.tls.enabled }}
  - name: tls
    secret: {secretName: {{ include "jagfeed.tlsSecret" .root }}, defaultMode: 0440}
  {{- end }}
  {{- if $values.tokens.enabled }}
  - name: tokens
    secret: {secretName: {{ include "jagfeed.tokenSecret" .root }}, defaultMode: 0440}
  {{- end }}
# A node's link is what limits a server, and replicas on one node would fail together.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "jagfeed.groupSelector" . | nindent 8 }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
affinity: {{ toJson $values.affinity }}
{{- end }}

{{- define "jagfeed.settings" -}}
{{- $values := .root.Values -}}
{{- if not (or $values.insecure (and $values.tls.enabled $values.tokens.enabled)) -}}
{{- fail "without both TLS and tokens, whoever reaches a server can read or drop its data; set insecure=true to allow that" -}}
{{- end -}}
{{- $settings := dict "JAGFEED_LISTEN" "0.0.0.0:7455" "JAGFEED_DATA_DIR" "/jagfeed-data" "JAGFEED_METRICS_LISTEN" "0.0.0.0:7456" "JAGFEED_METRICS_PUBLIC" "true" -}}
{{- if .readOnly -}}
{{- $_ := set $settings "JAGFEED_READ_ONLY" "true" -}}
{{- end -}}
{{- if $values.insecure -}}
{{- $_ := set $settings "JAGFEED_INSECURE" "true" -}}
{{- end -}}
{{- if $values.tls.enabled -}}
{{- $_ := set $settings "JAGFEED_TLS_CERT" "/run/jagfeed/tls/tls.crt" -}}
{{- $_ := set $settings "JAGFEED_TLS_KEY" "/run/jagfeed/tls/tls.key" -}}
{{- end -}}
{{- if $values.tokens.enabled -}}
{{- $_ := set $settings "JAGFEED_WRITE_TOKEN_FILE" "/run/jagfeed/tokens/writers" -}}
{{- $_ := set $settings "JAGFEED_READ_TOKEN_FILE" "/run/jagfeed/tokens/readers" -}}
{{- end -}}
{{ mergeOverwrite $settings ($values.env | default dict) | toYaml }}
{{- end }}
