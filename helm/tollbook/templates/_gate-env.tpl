{{- define "tollbook.gateEnv" -}}
{{- $gate := .Values.gate -}}
- {name: TOLLBOOK_LISTEN, value: "{{ .Values.bindAddress }}:{{ $gate.port }}"}
- {name: TOLLBOOK_OPS_LISTEN, value: "{{ .Values.bindAddress }}:{{ $gate.opsPort }}"}
- {name: TOLLBOOK_MODE, value: {{ .Values.mode }}}
- {name: TOLLBOOK_FORWARD_AUTHORIZATION, value: {{ quote .Values.forwardAuthorization }}}
- {name: TOLLBOOK_CHECK_TIMEOUT, value: {{ $gate.checkTimeoutSeconds }}s}
- {name: TOLLBOOK_DRAIN, value: {{ $gate.drainSeconds }}s}
{{- range $limit := list "maxInFlight" "failuresPerSource" "failuresTotal" "trustedHops" }}
{{- with get $gate $limit }}
- {name: TOLLBOOK_{{ snakecase $limit | upper }}, value: "{{ int64 . }}"}
{{- end }}
{{- end }}
{{- with include "tollbook.routesPath" . }}
- {name: TOLLBOOK_ROUTES, value: {{ . }}}
{{- if or $.Values.reloadRoutes $.Values.routesConfigMap }}
- {name: TOLLBOOK_ROUTES_WATCH, value: "true"}
{{- end }}
{{- end }}
{{- if $gate.durableStorage }}
- {name: TOLLBOOK_DATABASE_DURABLE_STORAGE, value: "true"}
{{- end }}
{{- if include "tollbook.everyBodyIsBuffered" . }}
- {name: TOLLBOOK_BODIES_BUFFERED, value: "true"}
{{- end }}
{{- with (.Values.approvals).ttl }}
- {name: TOLLBOOK_APPROVAL_TTL, value: {{ . }}}
{{- end }}
{{- with (.Values.approvals).portalUrl }}
- {name: TOLLBOOK_PORTAL_URL, value: {{ quote . }}}
{{- end }}
{{- if (.Values.portal).enabled }}
{{ include "tollbook.portalEnv" . }}
{{- end }}
{{ include "tollbook.logEnv" . }}
{{- include "tollbook.oidcEnv" . }}
{{- include "tollbook.secretEnv" (list . "gate") }}
{{- end -}}

{{/* On the gate, these add the portal's routes. */}}
{{- define "tollbook.portalEnv" -}}
- {name: TOLLBOOK_PORTAL_LISTEN, value: "{{ .Values.bindAddress }}:{{ .Values.portal.port }}"}
{{- with .Values.portal.adminGroups }}
- {name: TOLLBOOK_PORTAL_ADMIN_GROUPS, value: {{ toJson . | quote }}}
{{- end }}
{{- end -}}

{{/*
Istio cannot say that it buffers, so the gate has to be told. It then takes any check with no body for a
request with none, which one proxy that does not buffer would make untrue.
*/}}
{{- define "tollbook.everyBodyIsBuffered" -}}
{{- $every := and .Values.istio.targets (not .Values.envoyGateway.enabled) (not .Values.frontEnvoy.enabled) -}}
{{- range .Values.istio.targets }}{{ $every = and $every (has "*" (.bodyPaths | default list)) }}{{ end -}}
{{- if $every }}true{{ end -}}
{{- end -}}
