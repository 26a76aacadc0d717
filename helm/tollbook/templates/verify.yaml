{{- $it := list . "verify" -}}
{{- $claim := include "tollbook.verifiedClaim" . -}}
{{- $archives := (.Values.verify).skipArchives | default false | ternary dict .Values.maintenance -}}
{{- if (.Values.verify).enabled -}}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  schedule: {{ quote .Values.verify.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 21600
      {{- /* Exit code 3 is a finding, which another try would only repeat. */}}
      podFailurePolicy:
        rules: [{action: FailJob, onExitCodes: {containerName: verify, operator: In, values: [3]}}]
      template:
        metadata: {{- include "tollbook.jobPodMetadata" $it | nindent 10 }}
        spec:
          {{- include "tollbook.pod" $it | nindent 10 }}
          restartPolicy: Never
          {{- with include "tollbook.databaseProxy" . }}
          initContainers: {{- trim . | nindent 12 }}
          {{- end }}
          containers:
            - name: verify
              {{- include "tollbook.container" (list . .Values.jobs.resources) | nindent 14 }}
              args:
                - audit
                - verify
                {{- range .Values.verify.against }}
                - "--against={{ . }}"
                {{- end }}
                {{- range .Values.verify.accept }}
                - "--accept={{ . }}"
                {{- end }}
                {{- range .Values.verify.keys }}
                - {{ print "--key=" . | quote }}
                {{- end }}
                {{- with and .Values.verify.keys (.Values.sealer).checkpointBucket | default (and $claim "/var/lib/tollbook/log") }}
                - "--checkpoint={{ . }}"
                {{- end }}
                {{- if .Values.verify.skipArchives }}
                - --skip-archives
                {{- end }}
              env:
                {{- include "tollbook.secretEnv" $it | trim | nindent 16 }}
                {{- if or $archives.archiveBucket $archives.archiveClaim }}
                - {name: TOLLBOOK_ARCHIVE, value: {{ $archives.archiveBucket | default "/var/lib/tollbook/archive" | quote }}}
                {{- end }}
              volumeMounts:
                {{- include "tollbook.secretMounts" $it | nindent 16 }}
                {{- if $claim }}
                {{- /* Not the signing key, which may lie beside them. */}}
                - {name: checkpoints, mountPath: /var/lib/tollbook/log/checkpoints, subPath: checkpoints, readOnly: true}
                {{- end }}
                {{- if $archives.archiveClaim }}
                - {name: archive, mountPath: /var/lib/tollbook/archive, readOnly: true}
                {{- end }}
          volumes:
            {{- include "tollbook.secretVolumes" $it | nindent 12 }}
            {{- with $claim }}
            - {name: checkpoints, persistentVolumeClaim: {claimName: {{ quote . }}}}
            {{- end }}
            {{- with $archives.archiveClaim }}
            - {name: archive, persistentVolumeClaim: {claimName: {{ quote . }}}}
            {{- end }}
---
{{ include "tollbook.serviceAccount" $it }}
{{- end }}
