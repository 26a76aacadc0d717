{{/* The registry, as each pod that reads it gets it. */}}

{{/* A map from the name of each file that the values hold to its text. */}}
{{- define "tollbook.routeFiles" -}}
{{- $files := dict -}}
{{- range $name, $file := .Values.routeFiles | default (dict "routes" .Values.routes) -}}
  {{- $name = print (regexReplaceAll "\\.ya?ml$" $name "") ".yaml" -}}
  {{- if hasKey $files $name }}{{ fail (printf "routeFiles names %s twice: rename one" $name) }}{{ end -}}
  {{- if kindIs "string" $file }}{{ $_ := set $files $name $file }}{{ else if $file }}{{ $_ := set $files $name (toYaml $file) }}{{ end -}}
{{- end -}}
{{- with $files }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/* The same, with the catalogues that those files name. */}}
{{- define "tollbook.routesData" -}}
{{- with include "tollbook.routeFiles" . | fromYaml -}}
  {{- $files := . -}}
  {{- range $name, $file := $.Values.catalogs -}}
    {{- $_ := set $files (print (trimSuffix ".json" $name) ".json") (kindIs "string" $file | ternary $file (toJson $file)) -}}
  {{- end -}}
  {{- toYaml $files -}}
{{- end -}}
{{- end -}}

{{/* Empty for the built-in registry. */}}
{{- define "tollbook.routesPath" -}}
{{- if .Values.routes }}/etc/tollbook/routes/routes.yaml
{{- else if or .Values.routeFiles .Values.routesConfigMap }}/etc/tollbook/routes
{{- end -}}
{{- end -}}

{{/* As a pod's annotation, this rolls it when the registry changes. */}}
{{- define "tollbook.routesChecksum" -}}
{{- with include "tollbook.routesData" . }}checksum/routes: {{ sha256sum . | quote }}{{ end -}}
{{- end -}}

{{- define "tollbook.routesMount" -}}
- {name: routes, mountPath: /etc/tollbook/routes, readOnly: true}
{{- end -}}

{{/* Called with (list $ "COMPONENT"), for the component whose ConfigMap it is. */}}
{{- define "tollbook.routesVolume" -}}
- {name: routes, configMap: {name: {{ (first .).Values.routesConfigMap | default (include "tollbook.name" .) | quote }}}}
{{- end -}}

{{/* The registry's routes, as a list, each with its file's defaults, `service` and `destinations`. */}}
{{- define "tollbook.routes" -}}
{{- $routes := list -}}
{{- range $text := include "tollbook.routeFiles" . | fromYaml -}}
  {{- $file := fromYaml $text -}}
  {{- $shared := kindIs "map" $file.defaults | ternary $file.defaults dict -}}
  {{- range kindIs "slice" $file.routes | ternary $file.routes list -}}
    {{- if kindIs "map" . }}{{ $routes = append $routes (merge (pick $file "service" "destinations") . $shared) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $routes -}}
{{- end -}}

{{/* Not empty if a request may wait for an approval, as answers to an MCP server do, or if the registry cannot be seen. */}}
{{- define "tollbook.mayWait" -}}
{{- $hasMcp := false -}}
{{- range include "tollbook.routes" . | fromYamlArray }}{{ $hasMcp = or $hasMcp (hasKey . "mcp") }}{{ end -}}
{{- range $text := include "tollbook.routeFiles" . | fromYaml -}}
  {{- $permissions := (fromYaml $text).permissions -}}
  {{- range kindIs "map" $permissions | ternary $permissions dict -}}
    {{- if and (kindIs "map" .) (or .approval_wait (and $hasMcp .approval (ne (toString .approval) "never"))) }}yes{{ end -}}
  {{- end -}}
{{- end -}}
{{- .Values.routesConfigMap | default "" -}}
{{- end -}}

{{/* The most of a body that the gate reads, in bytes: `maxBody`, or else the largest of the routes' `max_body`. */}}
{{- define "tollbook.bodyLimit" -}}
{{- $sizes := list -}}
{{- range include "tollbook.routes" . | fromYamlArray }}{{ $sizes = append $sizes (.max_body | default "1MiB") }}{{ end -}}
{{- with .Values.maxBody }}{{ $sizes = list . }}{{ end -}}
{{- $units := dict "kb" 1000 "kib" 1024 "mb" 1000000 "mib" 1048576 -}}
{{- $most := 0 -}}
{{- range $sizes | default (list "1MiB") -}}
  {{- $size := kindIs "string" . | ternary . (int64 .) | toString | lower | nospace -}}
  {{- $most = max $most (mul (regexFind "^[0-9]+" $size | atoi) (get $units (regexFind "[a-z]+$" $size) | default 1)) -}}
{{- end -}}
{{- $most -}}
{{- end -}}

{{/* Where clients ask for the metadata of the MCP server with this `resource`. */}}
{{- define "tollbook.metadataPath" -}}
/.well-known/oauth-protected-resource{{ (urlParse .).path | trimSuffix "/" }}
{{- end -}}

{{/* The operations that need what a waypoint never sends: the caller's identity in the mesh, or the backend's. */}}
{{- define "tollbook.needPrincipals" -}}
{{- $operations := list -}}
{{- range include "tollbook.routes" . | fromYamlArray -}}
  {{- if or .destinations (contains "\"peer\"" (toJson .credentials)) }}{{ $operations = append $operations .operation }}{{ end -}}
{{- end -}}
{{- join ", " $operations -}}
{{- end -}}

{{/* The services that the registry's files name, as a list. */}}
{{- define "tollbook.services" -}}
{{- $known := list -}}
{{- range include "tollbook.routeFiles" . | fromYaml -}}
  {{- /* By its line, since Helm's YAML would read a service named `007` or `no` as something else. */ -}}
  {{- $line := regexFind "(?m)^service: *\\S+" . | trimPrefix "service:" | trimAll " \"'" -}}
  {{- with $line | default (fromYaml .).service }}{{ $known = append $known (toString .) }}{{ end -}}
{{- end -}}
{{- toJson $known -}}
{{- end -}}
