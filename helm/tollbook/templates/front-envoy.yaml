{{- $it := list . "envoy" -}}
{{- $envoy := .Values.frontEnvoy -}}
{{- $routes := include "tollbook.routesPath" . -}}
{{- $signsIn := include "tollbook.envoySignsIn" . -}}
{{- if include "tollbook.hasEnvoy" . -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  replicas: {{ $envoy.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "tollbook.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tollbook.podLabels" $it | nindent 8 }}
      {{- /* The registry says where the console is, and whose bodies to send. Envoy cannot reload that. */}}
      annotations: {{- merge (include "tollbook.routesChecksum" . | fromYaml) .Values.pods.annotations | toYaml | nindent 8 }}
    spec:
      {{- include "tollbook.pod" $it | nindent 6 }}
      topologySpreadConstraints: {{- include "tollbook.spread" $it | trim | nindent 8 }}
      initContainers:
        - name: envoy-config
          {{- include "tollbook.container" (list . $envoy.resources) | nindent 10 }}
          args:
            - envoy-config
            - --listen={{ .Values.bindAddress }}:{{ $envoy.port }}
            - --authz={{ include "tollbook.host" . }}:{{ .Values.gate.port }}
            {{- if (.Values.portal).enabled }}
            - --portal={{ include "tollbook.name" (list . "portal") }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}:{{ .Values.portal.port }}
            {{- with .Values.portal.host }}
            - --portal-host={{ . }}
            {{- end }}
            {{- end }}
            {{- if $envoy.enabled }}
            {{- with $envoy.usageBackend }}
            - {{ print "--usage-backend=" (include "tollbook.backend" (list $ .)) | quote }}
            {{- end }}
            {{- with $envoy.apiBackend }}
            - {{ print "--api-backend=" (include "tollbook.backend" (list $ .)) | quote }}
            {{- end }}
            {{- with $envoy.caFile }}
            - {{ print "--backend-ca=" . | quote }}
            {{- end }}
            {{- range $name, $service := $envoy.services }}
            - {{ printf "--backend=%s=%s" $name (include "tollbook.backend" (list $ $service.backend)) | quote }}
            {{- with $service.prefix }}
            - {{ printf "--prefix=%s=%s" $name . | quote }}
            {{- end }}
            {{- with $service.caFile }}
            - {{ printf "--backend-ca=%s=%s" $name . | quote }}
            {{- end }}
            {{- range $service.hosts }}
            - {{ printf "--host=%s=%s" $name . | quote }}
            {{- end }}
            {{- end }}
            {{- else }}
            - --console=false
            {{- end }}
            - --out=/etc/envoy
            {{- with .Values.gate.tls }}
            - --authz-ca=/etc/tollbook/gate-tls/ca.crt
            {{- if .clientCa }}
            - --authz-cert=/etc/tollbook/gate-tls/tls.crt
            - --authz-key=/etc/tollbook/gate-tls/tls.key
            {{- end }}
            {{- end }}
          env:
            - {name: TOLLBOOK_CHECK_TIMEOUT, value: {{ .Values.gate.checkTimeoutSeconds }}s}
            {{- with .Values.gate.trustedHops }}
            - {name: TOLLBOOK_TRUSTED_HOPS, value: "{{ . }}"}
            {{- end }}
            {{- with $routes }}
            - {name: TOLLBOOK_ROUTES, value: {{ . }}}
            {{- end }}
            {{- with include "tollbook.oidcEnv" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- if $signsIn }}{{ include "tollbook.signInEnv" . | nindent 12 }}{{ end }}
          volumeMounts:
            - {name: config, mountPath: /etc/envoy}
            {{- if $signsIn }}{{ include "tollbook.signInMount" . | nindent 12 }}{{ end }}
            {{- if and $signsIn .Values.caConfigMap }}
            - {name: ca, mountPath: /etc/tollbook/ca, readOnly: true}
            {{- end }}
            {{- if $routes }}{{ include "tollbook.routesMount" . | nindent 12 }}{{ end }}
      containers:
        - name: envoy
          image: {{ quote $envoy.image }}
          resources: {{- toYaml $envoy.resources | nindent 12 }}
          {{- include "tollbook.restricted" . | nindent 10 }}
          {{- /* Left alone, Envoy starts a worker for each of the node's cores. */}}
          args: [--config-path, /etc/envoy/envoy.yaml, --disable-hot-restart, --concurrency, "2"]
          ports:
            - {name: http, containerPort: {{ $envoy.port }}}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          lifecycle:
            {{- /* Envoy exits at once on SIGTERM, so it first waits for traffic to stop. */}}
            preStop: {sleep: {seconds: 15}}
          volumeMounts:
            - {name: config, mountPath: /etc/envoy, readOnly: true}
            {{- if $signsIn }}{{ include "tollbook.signInMount" . | nindent 12 }}{{ end }}
            {{- if .Values.caConfigMap }}
            - {name: ca, mountPath: /etc/tollbook/ca, readOnly: true}
            {{- end }}
            {{- if $envoy.gateTlsSecret }}
            - {name: gate-tls, mountPath: /etc/tollbook/gate-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, emptyDir: {sizeLimit: 16Mi}}
        {{- if $signsIn }}{{ include "tollbook.signInVolume" . | nindent 8 }}{{ end }}
        {{- if $routes }}{{ include "tollbook.routesVolume" (list . "gate") | nindent 8 }}{{ end }}
        {{- with .Values.caConfigMap }}
        - {name: ca, configMap: {name: {{ quote . }}}}
        {{- end }}
        {{- with $envoy.gateTlsSecret }}
        - name: gate-tls
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: {{ quote . }}
                  items:
                    - {key: ca.crt, path: ca.crt}
                    {{- if $.Values.gate.tls.clientCa }}
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
                    {{- end }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "tollbook.metadata" $it | nindent 2 }}
spec:
  selector: {{- include "tollbook.selector" $it | nindent 4 }}
  ports:
    - {name: http, appProtocol: http, port: {{ $envoy.port }}, targetPort: http}
---
{{ include "tollbook.serviceAccount" $it }}
---
{{ include "tollbook.disruptionBudget" $it }}
{{- end }}
