{{- define "tollbook.gateEnv" -}}
{{- $gate := .Values.gate -}}
- {name: TOLLBOOK_LISTEN, value: "{{ .Values.bindAddress }}:{{ $gate.port }}"}
- {name: TOLLBOOK_OPS_LISTEN, value: "{{ .Values.bindAddress }}:{{ $gate.opsPort }}"}
- {name: TOLLBOOK_MODE, value: {{ .Values.mode }}}
- {name: TOLLBOOK_FORWARD_AUTHORIZATION, value: {{ quote .Values.forwardAuthorization }}}
- {name: TOLLBOOK_CHECK_TIMEOUT, value: {{ $gate.checkTimeoutSeconds }}s}
- {name: TOLLBOOK_DRAIN, value: {{ $gate.drainSeconds }}s}
{{- range $limit := list "maxInFlight" "failuresPerSource" "failuresTotal" }}
{{- with get $gate $limit }}
- {name: TOLLBOOK_{{ snakecase $limit | upper }}, value: "{{ int64 . }}"}
{{- end }}
{{- end }}
{{- if .Values.routes }}
- {name: TOLLBOOK_ROUTES, value: /etc/tollbook/routes/routes.yaml}
{{- end }}
{{ include "tollbook.logEnv" . }}
{{- include "tollbook.oidcEnv" . }}
{{- include "tollbook.secretEnv" (list . "gate") }}
{{- end -}}
