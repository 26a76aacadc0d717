{{- include "tollbook.refusals" . -}}
{{- $it := list . "gate" -}}
{{- $gate := .Values.gate -}}
{{- $annotations := deepCopy .Values.pods.annotations -}}
{{- $hasRoutes := include "tollbook.routesPath" . -}}
{{- if not .Values.reloadRoutes -}}
  {{- $annotations = merge (include "tollbook.routesChecksum" . | fromYaml) $annotations -}}
{{- end -}}
{{- if .Values.istio.enabled -}}
  {{- /* The last audit writes pass through the sidecar, which by default leaves after five seconds. */ -}}
  {{- $proxy := dict "holdApplicationUntilProxyStarts" true "terminationDrainDuration" (print (include "tollbook.graceSeconds" .) "s") -}}
  {{- $_ := merge $annotations (dict "proxy.istio.io/config" (toJson $proxy)) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  {{- if not $gate.autoscaling.enabled }}
  replicas: {{ $gate.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tollbook.podLabels" $it | nindent 8 }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "tollbook.graceSeconds" . }}
      topologySpreadConstraints:
        {{- with $gate.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- include "tollbook.spread" $it | trim | nindent 8 }}
        {{- end }}
      {{- with include "tollbook.databaseProxy" . }}
      initContainers: {{- trim . | nindent 8 }}
      {{- end }}
      containers:
        - name: gate
          {{- include "tollbook.container" (list . $gate.resources) | nindent 10 }}
          args: [serve]
          env:
            {{- include "tollbook.gateEnv" . | nindent 12 }}
            {{- with $gate.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: grpc, containerPort: {{ $gate.port }}}
            - {name: http-ops, containerPort: {{ $gate.opsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http-ops}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http-ops}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- include "tollbook.secretMounts" $it | nindent 12 }}
            {{- if $hasRoutes }}{{ include "tollbook.routesMount" . | nindent 12 }}{{ end }}
            {{- with $gate.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- with $gate.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
        {{- include "tollbook.secretVolumes" $it | nindent 8 }}
        {{- if $hasRoutes }}{{ include "tollbook.routesVolume" $it | nindent 8 }}{{ end }}
        {{- with $gate.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tollbook.metadata" $it | nindent 2 }}
    {{- if .Values.istio.enabled }}
    istio.io/use-waypoint: none
    {{- end }}
spec:
  selector: {{- include "tollbook.selector" $it | nindent 4 }}
  ports:
    - {name: grpc, appProtocol: grpc, port: {{ $gate.port }}, targetPort: grpc}
    - {name: http-ops, appProtocol: http, port: {{ $gate.opsPort }}, targetPort: http-ops}
---
{{ include "tollbook.serviceAccount" $it }}
{{- with include "tollbook.routesData" . }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
data: {{- nindent 2 . }}
{{- end }}
{{- if $gate.podDisruptionBudget }}
---
{{ include "tollbook.disruptionBudget" $it }}
{{- end }}
{{- if $gate.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "tollbook.name" $it }}}
  minReplicas: {{ $gate.replicas }}
  maxReplicas: {{ $gate.autoscaling.maxReplicas }}
  metrics:
    - type: ContainerResource
      containerResource:
        container: gate
        name: cpu
        target: {type: AverageValue, averageValue: {{ $gate.autoscaling.targetCpu }}}
{{- end }}
