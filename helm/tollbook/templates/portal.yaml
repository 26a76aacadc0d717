{{- $it := list . "portal" -}}
{{- $portal := .Values.portal | default dict -}}
{{- if $portal.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  replicas: {{ $portal.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tollbook.podLabels" $it | nindent 8 }}
      annotations: {{- toYaml .Values.pods.annotations | nindent 8 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.gate.drainSeconds 25 }}
      topologySpreadConstraints: {{- include "tollbook.spread" $it | trim | nindent 8 }}
      {{- with include "tollbook.databaseProxy" . }}
      initContainers: {{- trim . | nindent 8 }}
      {{- end }}
      containers:
        - name: portal
          {{- include "tollbook.container" (list . $portal.resources) | nindent 10 }}
          args: [portal]
          env:
            {{- include "tollbook.portalEnv" . | nindent 12 }}
            {{- with include "tollbook.routesPath" . }}
            - {name: TOLLBOOK_ROUTES, value: {{ . }}}
            {{- end }}
            - {name: TOLLBOOK_DRAIN, value: {{ .Values.gate.drainSeconds }}s}
            {{- include "tollbook.logEnv" . | nindent 12 }}
            {{- with include "tollbook.oidcEnv" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- include "tollbook.secretEnv" $it | trim | nindent 12 }}
            {{- with $portal.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ $portal.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- /* It reads the registry for the issuers whose jobs apply access files, and those may name files. */}}
          volumeMounts:
            {{- include "tollbook.secretMounts" $it | nindent 12 }}
            {{- if include "tollbook.routesPath" . }}{{ include "tollbook.routesMount" . | nindent 12 }}{{ end }}
            {{- with $portal.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- include "tollbook.secretVolumes" $it | nindent 8 }}
        {{- if include "tollbook.routesPath" . }}{{ include "tollbook.routesVolume" (list . "gate") | nindent 8 }}{{ end }}
        {{- with $portal.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "tollbook.selector" $it | nindent 4 }}
  ports:
    - {name: http, appProtocol: http, port: {{ $portal.port }}, targetPort: http}
---
{{ include "tollbook.serviceAccount" $it }}
{{- end }}
