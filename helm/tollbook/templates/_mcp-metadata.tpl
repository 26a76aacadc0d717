{{/*
Envoy checks no request that it has no route for, so where only /mcp is routed, the metadata that a 401 names is a 404.
This maps each MCP resource of a target to an HTTPRoute, modelled on the target's own as the cluster has it.
Called with (list $ TARGET RESOURCES).
*/}}
{{- define "tollbook.metadataRoutes" -}}
{{- $root := first . -}}
{{- $target := index . 1 -}}
{{- $made := dict -}}
{{- range $ref := $root.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/HTTPRoute" | ternary $target.targetRefs list -}}
{{- range $resource := eq $ref.kind "HTTPRoute" | ternary (last $) list -}}
  {{- $theirs := (lookup "gateway.networking.k8s.io/v1" "HTTPRoute" $target.namespace $ref.name).spec | default dict -}}
  {{- $host := (urlParse $resource).hostname -}}
  {{- $hasHost := empty $theirs.hostnames -}}
  {{- range $theirs.hostnames -}}
    {{- $hasHost = or $hasHost (eq . $host) (and (hasPrefix "*" .) (hasSuffix (trimPrefix "*" .) $host)) -}}
  {{- end -}}
  {{- /* The gate answers these itself. Only in shadow mode does one reach the backend. */ -}}
  {{- $backends := list -}}
  {{- range $theirs.rules -}}
    {{- if or (not $ref.sectionName) (eq $ref.sectionName (.name | default "")) }}{{ $backends = $backends | default .backendRefs }}{{ end -}}
  {{- end -}}
  {{- if and $hasHost $backends -}}
    {{- $match := dict "method" "GET" "path" (dict "type" "Exact" "value" (include "tollbook.metadataPath" $resource)) -}}
    {{- $rule := dict "matches" (list $match) "backendRefs" $backends -}}
    {{- $_ := set $made $resource (dict
      "apiVersion" "gateway.networking.k8s.io/v1" "kind" "HTTPRoute"
      "metadata" (include "tollbook.policyMetadata" (list $root $target (print "metadata-" (sha256sum $resource | trunc 8))) | fromYaml)
      "spec" (dict "parentRefs" $theirs.parentRefs "hostnames" (list $host) "rules" (list $rule))) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
{{- toYaml $made -}}
{{- end -}}
