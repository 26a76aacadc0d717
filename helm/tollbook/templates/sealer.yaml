{{- $it := list . "seal" -}}
{{- $sealer := .Values.sealer -}}
{{- $claim := include "tollbook.sealersClaim" . -}}
{{- if ($sealer).enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  {{- /* Two at once are safe, but most volumes cannot be on two nodes. */}}
  strategy: {type: {{ if $claim }}Recreate{{ else }}RollingUpdate{{ end }}}
  selector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tollbook.podLabels" $it | nindent 8 }}
      annotations: {{- toYaml .Values.pods.annotations | nindent 8 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      {{- if or (include "tollbook.databaseProxy" .) (not $sealer.signingKey) }}
      initContainers:
      {{- end }}
        {{- with include "tollbook.databaseProxy" . }}{{ trim . | nindent 8 }}{{ end }}
        {{- if not $sealer.signingKey }}
        - name: keygen
          {{- include "tollbook.container" (list . $sealer.resources) | nindent 10 }}
          args: [audit, keygen, --if-missing, --out=/var/lib/tollbook/log/key]
          volumeMounts:
            - {name: checkpoints, mountPath: /var/lib/tollbook/log}
        {{- end }}
      containers:
        - name: seal
          {{- include "tollbook.container" (list . $sealer.resources) | nindent 10 }}
          args: [audit, seal, --follow]
          env:
            {{- include "tollbook.secretEnv" $it | trim | nindent 12 }}
            - {name: TOLLBOOK_CHECKPOINT_STORE, value: {{ $sealer.checkpointBucket | default "/var/lib/tollbook/log" | quote }}}
            {{- if not $sealer.signingKey }}
            - {name: TOLLBOOK_SIGNING_KEY_FILE, value: /var/lib/tollbook/log/key}
            {{- end }}
          volumeMounts:
            {{- include "tollbook.secretMounts" $it | nindent 12 }}
            {{- if $claim }}
            - {name: checkpoints, mountPath: /var/lib/tollbook/log}
            {{- end }}
      volumes:
        {{- include "tollbook.secretVolumes" $it | nindent 8 }}
        {{- with $claim }}
        - {name: checkpoints, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
---
{{ include "tollbook.serviceAccount" $it }}
{{- if and $claim (not $sealer.checkpointClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tollbook.metadata" $it | nindent 2 }}
  {{- /* The log cannot go on without it. */}}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
{{- end }}
{{- end }}
