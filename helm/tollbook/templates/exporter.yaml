{{- $it := list . "export" -}}
{{- $exporter := .Values.exporter -}}
{{- if ($exporter).enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  {{- /* Two at once would each write every row. */}}
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tollbook.podLabels" $it | nindent 8 }}
      annotations: {{- toYaml .Values.pods.annotations | nindent 8 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      {{- with include "tollbook.databaseProxy" . }}
      initContainers: {{- trim . | nindent 8 }}
      {{- end }}
      containers:
        - name: export
          {{- include "tollbook.container" (list . $exporter.resources) | nindent 10 }}
          args:
            - audit
            - export
            - --follow
            - --cursor-file=/var/lib/tollbook/export/cursor
            {{- with $exporter.maxRate }}
            - --max-rate={{ int64 . }}
            {{- end }}
            {{- with $exporter.format }}
            - --format={{ . }}
            {{- end }}
            {{- if $exporter.results }}
            - --results
            {{- end }}
            {{- if $exporter.checkpoints }}
            - --checkpoints
            {{- end }}
            {{- with $exporter.since }}
            - {{ print "--since=" . | quote }}
            {{- end }}
          env: {{- include "tollbook.secretEnv" $it | trim | nindent 12 }}
          volumeMounts:
            {{- include "tollbook.secretMounts" $it | nindent 12 }}
            - {name: cursor, mountPath: /var/lib/tollbook/export}
      volumes:
        {{- include "tollbook.secretVolumes" $it | nindent 8 }}
        - {name: cursor, persistentVolumeClaim: {claimName: {{ quote $exporter.cursorClaim }}}}
---
{{ include "tollbook.serviceAccount" $it }}
{{- end }}
