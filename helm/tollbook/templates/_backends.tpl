{{/*
A sidecar sends a request wherever its Host says. So the front Envoy must not have a sidecar and also pass on the
client's Host, or a client could steer a request that was admitted for one service to another.
*/}}

{{/* Called with (list $ BACKEND). In a mesh of sidecars, HOST:PORT becomes a URL, and so is sent its own Host. */}}
{{- define "tollbook.backend" -}}
{{- $istio := (first .).Values.istio -}}
{{ if and $istio.enabled (not $istio.ambient) (not (contains "://" (last .))) }}http://{{ end }}{{ last . }}
{{- end -}}

{{- define "tollbook.keepsClientsHost" -}}
{{- $envoy := .Values.frontEnvoy -}}
{{- $backends := list $envoy.apiBackend $envoy.usageBackend -}}
{{- range $envoy.services }}{{ $backends = append $backends .backend }}{{ end -}}
{{- range $envoy.enabled | ternary (compact $backends) list -}}
  {{- if not (contains "://" (include "tollbook.backend" (list $ .))) }}true{{ end -}}
{{- end -}}
{{- end -}}
