{{- /*
Checks the registry and migrates, before Helm changes anything else. On a first install nothing of the
release exists yet, so the Job's account and its copy of the registry are hooks too.
*/ -}}
{{- $it := list . "migrate" -}}
{{- $migrates := .Values.migration.enabled -}}
{{- /* `routesConfigMap` may come with a parent chart, and then is absent or still the old one. */ -}}
{{- $routes := empty .Values.routesConfigMap | ternary (include "tollbook.routesPath" .) "" -}}
{{- if or $migrates $routes -}}
{{ include "tollbook.serviceAccount" $it }}
{{- with include "tollbook.routesData" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tollbook.metadata" $it | nindent 2 }}
  annotations: {{- include "tollbook.hook" -1 | nindent 4 }}
data: {{- nindent 2 . }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollbook.metadata" $it | nindent 2 }}
  annotations: {{- include "tollbook.hook" 0 | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    metadata: {{- include "tollbook.jobPodMetadata" $it | nindent 6 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      restartPolicy: Never
      {{- $proxy := $migrates | ternary (include "tollbook.databaseProxy" .) "" }}
      {{- if or $routes $proxy }}
      {{ ternary "initContainers" "containers" $migrates }}:
      {{- end }}
        {{- with $proxy }}{{ trim . | nindent 8 }}{{ end }}
        {{- if $routes }}
        - name: check-routes
          {{- include "tollbook.container" (list . .Values.jobs.resources) | nindent 10 }}
          args: [routes, check, {{ $routes }}]
          {{- /* The registry must not name this issuer again. */}}
          {{- with include "tollbook.oidcEnv" . }}
          env: {{- trim . | nindent 12 }}
          {{- end }}
          volumeMounts: {{- include "tollbook.routesMount" . | nindent 12 }}
        {{- end }}
      {{- if $migrates }}
      containers:
        - name: migrate
          {{- include "tollbook.container" (list . .Values.jobs.resources) | nindent 10 }}
          args:
            - migrate
            {{- /* With maintenance off, whoever runs it elsewhere also sets the floor. */}}
            {{- if .Values.maintenance.enabled }}
            - --minimum-retention={{ .Values.maintenance.retain | default "never" }}
            {{- end }}
          env: {{- include "tollbook.secretEnv" $it | trim | nindent 12 }}
          volumeMounts: {{- include "tollbook.secretMounts" $it | nindent 12 }}
      {{- end }}
      volumes:
        {{- if $migrates }}{{ include "tollbook.secretVolumes" $it | nindent 8 }}{{ end }}
        {{- if $routes }}{{ include "tollbook.routesVolume" $it | nindent 8 }}{{ end }}
{{- end }}
