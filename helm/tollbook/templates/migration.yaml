{{- /*
Checks the registry and migrates, before Helm changes anything else. On a first install nothing of the
release exists yet, so the Job's account and its copy of the registry are hooks too.
*/ -}}
{{- define "tollbook.hook" -}}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: {{ quote . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{- $it := list . "migrate" -}}
{{- $migrates := .Values.migration.enabled -}}
{{- if or $migrates .Values.routes -}}
{{ include "tollbook.serviceAccount" $it }}
  {{- include "tollbook.hook" -1 | nindent 2 }}
{{- if .Values.routes }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollbook.metadata" $it | nindent 2 }}
  {{- include "tollbook.hook" -1 | nindent 2 }}
data: {{- dict "routes.yaml" (include "tollbook.routes" .) | toYaml | nindent 2 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollbook.metadata" $it | nindent 2 }}
  {{- include "tollbook.hook" 0 | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata: {{- include "tollbook.jobPodMetadata" $it | nindent 6 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      restartPolicy: Never
      {{- if .Values.routes }}
      {{ ternary "initContainers" "containers" $migrates }}:
        - name: check-routes
          {{- include "tollbook.container" (list . .Values.jobs.resources) | nindent 10 }}
          args: [routes, check, /etc/tollbook/routes/routes.yaml]
          {{- /* The registry must not name this issuer again. */}}
          {{- with include "tollbook.oidcEnv" . }}
          env: {{- trim . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: routes, mountPath: /etc/tollbook/routes, readOnly: true}
      {{- end }}
      {{- if $migrates }}
      containers:
        - name: migrate
          {{- include "tollbook.container" (list . .Values.jobs.resources) | nindent 10 }}
          args: [migrate]
          env: {{- include "tollbook.secretEnv" $it | trim | nindent 12 }}
          volumeMounts: {{- include "tollbook.secretMounts" $it | nindent 12 }}
      {{- end }}
      volumes:
        {{- if $migrates }}
        {{- include "tollbook.secretVolumes" $it | nindent 8 }}
        {{- end }}
        {{- if .Values.routes }}
        - {name: routes, configMap: {name: {{ include "tollbook.name" $it }}}}
        {{- end }}
{{- end }}
