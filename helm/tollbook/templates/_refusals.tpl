{{/* Impossible combinations that span sections or compare values. values.schema.json has the rest. */}}

{{- define "tollbook.refusals" -}}
{{- include "tollbook.refuse.settings" . -}}
{{- include "tollbook.refuse.sharedLogins" . -}}
{{- include "tollbook.refuse.secondHop" . -}}
{{- include "tollbook.refuse.checkingTheGate" . -}}
{{- include "tollbook.refuse.waypoints" . -}}
{{- include "tollbook.refuse.idlePolicies" . -}}
{{- include "tollbook.refuse.splitGroups" . -}}
{{- include "tollbook.refuse.unknownServices" . -}}
{{- include "tollbook.refuse.signIn" . -}}
{{- include "tollbook.refuse.evidence" . -}}
{{- include "tollbook.refuse.openGate" . -}}
{{- include "tollbook.refuse.atEnvoyGateway" . -}}
{{- end -}}

{{- define "tollbook.refuse.settings" -}}
{{- with .Values -}}
{{- if and (hasKey . "enabled") (not .enabled) -}}
  {{- fail "`enabled: false` works only in a parent chart: give the dependency a `condition` that names this value" -}}
{{- end -}}
{{- if gt (list .routes .routeFiles .routesConfigMap | compact | len) 1 -}}
  {{- fail "the registry has one source: set only one of routes, routeFiles and routesConfigMap" -}}
{{- end -}}
{{- if and .catalogs (not (or .routes .routeFiles)) -}}
  {{- fail "catalogs go beside routes or routeFiles: with routesConfigMap, put each in that ConfigMap" -}}
{{- end -}}
{{- if and .istio.ambient .networkPolicy.enabled .networkPolicy.metricsFrom (not .istio.callers) -}}
  {{- fail "in ambient mode a NetworkPolicy cannot tell a scrape from a check, so networkPolicy.metricsFrom could call Check: set istio.callers" -}}
{{- end -}}
{{- if not (or .credentials.pepper .credentials.token .credentials.policyWriteToken .oidc) -}}
  {{- fail "the gate could admit nobody: set credentials.pepper, credentials.token or oidc" -}}
{{- end -}}
{{- if and .adminApi.enabled (not .credentials.pepper) -}}
  {{- fail "adminApi issues API keys: set credentials.pepper" -}}
{{- end -}}
{{- if and (.portal).enabled (not (or .credentials.pepper .oidc)) -}}
  {{- fail "nobody could sign in to the portal, which takes no static token: set credentials.pepper or oidc" -}}
{{- end -}}
{{- if and (.portal).adminGroups (not .oidc) -}}
  {{- fail "portal.adminGroups are groups of the issuer in `oidc`: set that too" -}}
{{- end -}}
{{- if and (.portal).enabled .istio.callers -}}
  {{- $envoy := printf "/ns/%s/sa/%s" $.Release.Namespace (include "tollbook.name" (list $ "envoy")) -}}
  {{- if not (contains (print $envoy ",") (print (join "," .istio.callers) ",")) -}}
    {{- fail (printf "the portal's Envoy could not call the gate: add cluster.local%s, with your trust domain, to istio.callers" $envoy) -}}
  {{- end -}}
{{- end -}}
{{- range $role, $login := .database -}}
{{- if and $login.usernameKey (not $.Values.databaseUrl) -}}
  {{- fail (printf "database.%s.usernameKey is for a Secret with no URL: set databaseUrl too" $role) -}}
{{- end -}}
{{- end -}}
{{- if eq (int .gate.port) (int .gate.opsPort) -}}
  {{- fail "gate.port and gate.opsPort must differ" -}}
{{- end -}}
{{- if and .gate.autoscaling.enabled (lt (int .gate.autoscaling.maxReplicas) (int .gate.replicas)) -}}
  {{- fail "gate.autoscaling.maxReplicas must be at least gate.replicas" -}}
{{- end -}}
{{- if and .gate.tls .istio.enabled -}}
  {{- fail "Istio calls the gate in plain HTTP/2 inside its own mutual TLS: remove gate.tls" -}}
{{- end -}}
{{- if and (include "tollbook.hasEnvoy" $) (ne (empty .gate.tls) (empty .frontEnvoy.gateTlsSecret)) -}}
  {{- fail "the front Envoy could not talk to the gate: set both gate.tls and frontEnvoy.gateTlsSecret, or neither" -}}
{{- end -}}
{{- end -}}
{{- range $own := include "tollbook.gateEnv" . | fromYamlArray -}}
{{- range $.Values.gate.extraEnv -}}
{{- if eq (trimSuffix "_FILE" .name) (trimSuffix "_FILE" $own.name) -}}
  {{- fail (printf "the chart sets %s: remove it from gate.extraEnv and use its value in values.yaml" .name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "tollbook.refuse.sharedLogins" -}}
{{- $seen := dict -}}
{{- range $role, $_ := .Values.database -}}
{{- $login := include "tollbook.login" (list $ $role) | fromYaml -}}
{{- $place := print $login.secret "/" ($login.usernameKey | default $login.urlKey) -}}
{{- with get $seen $place -}}
  {{- fail (printf "database.%s and database.%s name the same login: give each role a login of its own" . $role) -}}
{{- end -}}
{{- $_ := set $seen $place $role -}}
{{- end -}}
{{- end -}}

{{- define "tollbook.refuse.secondHop" -}}
{{- $hops := list -}}
{{- range .Values.istio.targets }}{{ $hops = append $hops (print "an Istio " .at) | uniq }}{{ end -}}
{{- if .Values.envoyGateway.enabled }}{{ $hops = append $hops "Envoy Gateway" }}{{ end -}}
{{- if .Values.frontEnvoy.enabled }}{{ $hops = append $hops "the front Envoy" }}{{ end -}}
{{- if and (gt (len $hops) 1) (not .Values.proxiesAreDisjoint) -}}
  {{- fail (printf "%s would each check, and a second check finds no bearer: enforce at one hop, or set proxiesAreDisjoint if no request passes through two" (join " and " $hops)) -}}
{{- end -}}
{{- end -}}

{{/* A policy on the gate would make each check wait for another. */}}
{{- define "tollbook.refuse.checkingTheGate" -}}
{{- $labels := include "tollbook.podLabels" (list . "gate") | fromYaml -}}
{{- $_ := set $labels "service.istio.io/canonical-name" "tollbook" -}}
{{- $onAnyPod := list "security.istio.io/tlsMode" "service.istio.io/canonical-revision" "topology.istio.io/network" "pod-template-hash" -}}
{{- range $entry := concat .Values.istio.targets .Values.backends -}}
{{- $selectsTheGate := not (empty $entry.selector) -}}
{{- range $key, $value := $entry.selector -}}
  {{- if not (or (has $key $onAnyPod) (eq (get $labels $key) $value)) }}{{ $selectsTheGate = false }}{{ end -}}
{{- end -}}
{{- if $selectsTheGate -}}
  {{- fail (printf "%q could select the gate itself: name the backend by a label that only it has" $entry.name) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "tollbook.refuse.waypoints" -}}
{{- $onlyWaypoints := and .Values.istio.targets (not .Values.envoyGateway.enabled) (not .Values.frontEnvoy.enabled) -}}
{{- range $target := .Values.istio.targets -}}
{{- $onlyWaypoints = and $onlyWaypoints (eq .at "waypoint") -}}
{{- range .targetRefs -}}
{{- if eq .kind "Service" -}}
  {{- fail (printf "%q checks one Service at a waypoint, which lets any other Service with the same pods through unchecked: name the waypoint itself, as {kind: Gateway, name: waypoint}, and give services that are not to be checked another waypoint" $target.name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- with and $onlyWaypoints (include "tollbook.needPrincipals" .) -}}
  {{- fail (printf "a waypoint tells the gate neither the caller's nor the backend's identity, so `peer` and `destinations` cannot work (%s): enforce at sidecars, or use another credential and tell routes apart by `host`" .) -}}
{{- end -}}
{{- end -}}

{{- define "tollbook.refuse.idlePolicies" -}}
{{- range $list, $entries := dict "istio.targets" .Values.istio.targets "envoyGateway.targets" .Values.envoyGateway.targets "backends" .Values.backends -}}
{{- $seen := list -}}
{{- range $entries -}}
{{- $name := print .namespace "/" .name -}}
{{- if has $name $seen }}{{ fail (printf "%s names %s twice, and one policy would replace the other: rename one" $list $name) }}{{ end -}}
{{- $seen = append $seen $name -}}
{{- end -}}
{{- end -}}
{{- range .Values.backends -}}
{{- if not (or .principals .from $.Values.frontEnvoy.enabled) -}}
  {{- fail (printf "backend %q does not say who may reach it: give it `principals` or `from`" .name) -}}
{{- end -}}
{{- if and .principals (not $.Values.istio.enabled) -}}
  {{- fail (printf "backend %q lists principals, which only Istio enforces: set istio.enabled, or use `from`" .name) -}}
{{- end -}}
{{- end -}}
{{- with .Values.networkPolicy -}}
{{- if and .enabled (not .checkFrom) (not $.Values.frontEnvoy.enabled) -}}
  {{- fail "networkPolicy would let no proxy call the gate: list them in networkPolicy.checkFrom" -}}
{{- end -}}
{{- if and .enabled $.Values.monitoring.serviceMonitor (not .metricsFrom) -}}
  {{- fail "networkPolicy would block the ServiceMonitor's scrapes: list Prometheus in networkPolicy.metricsFrom" -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* YAML reads [CN=Team A,DC=example,DC=com] as three groups, and so does --set. */}}
{{- define "tollbook.refuse.splitGroups" -}}
{{- range $value, $groups := dict "oidc.allowedGroups" (.Values.oidc).allowedGroups "oidc.writeGroups" (.Values.oidc).writeGroups "portal.adminGroups" (.Values.portal).adminGroups -}}
{{- if regexMatch "(?im)^[^,\\n]*=[^,\\n]*\\n *(ou|dc|o|c)=[^,\\n]*$" (join "\n" $groups) -}}
  {{- fail (printf "%s looks like a directory name that its commas have split into several groups: put each whole group in quotes" $value) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The gate would refuse every check of such a proxy. A registry in routesConfigMap cannot be seen from here. */}}
{{- define "tollbook.refuse.unknownServices" -}}
{{- $known := include "tollbook.services" . | fromYamlArray -}}
{{- $named := list -}}
{{- if .Values.frontEnvoy.enabled }}{{ $named = keys (.Values.frontEnvoy.services | default dict) }}{{ end -}}
{{- range .Values.envoyGateway.targets }}{{ $named = append $named .service }}{{ end -}}
{{- $unknown := list -}}
{{- range compact $named | uniq | sortAlpha }}{{ if not (has . $known) }}{{ $unknown = append $unknown . }}{{ end }}{{ end -}}
{{- if and $known $unknown -}}
  {{- fail (printf "a proxy names a service that no registry file has (%s), so the gate would refuse its checks: add a file with that `service`, or use one of: %s" (join ", " $unknown) (join ", " $known)) -}}
{{- end -}}
{{- end -}}

{{/* The gate's answer to a check holds these, and any pod with a key could send it one. */}}
{{- define "tollbook.refuse.openGate" -}}
{{- $secret := "" -}}
{{- if and .Values.routesConfigMap .Values.gate.extraVolumeMounts }}{{ $secret = "any `authorization_file` in routesConfigMap" }}{{ end -}}
{{- range include "tollbook.routeFiles" . | fromYaml -}}
  {{- if regexMatch "(?m)^[^#\\n]*authorization_file" . }}{{ $secret = "a backend's `authorization_file`" }}{{ end -}}
{{- end -}}
{{- if include "tollbook.hasAssertionKey" . }}{{ $secret = "a signed assertion" }}{{ end -}}
{{- if and $secret (include "tollbook.gateIsOpen" .) -}}
  {{- fail (printf "any pod with a key could call the gate and read %s from its answer: say who may call it, with networkPolicy.enabled, istio.callers or gate.tls.clientCa" $secret) -}}
{{- end -}}
{{- end -}}

{{- define "tollbook.refuse.atEnvoyGateway" -}}
{{- $hasServices := or .Values.routesConfigMap (include "tollbook.services" . | fromYamlArray) -}}
{{- range .Values.envoyGateway.targets -}}
{{- if and ($.Values.portal).enabled (not (and .service $hasServices)) -}}
  {{- fail (printf "%q would share the portal's routes, so requests under /tollbook/ would reach its backend with the caller's credential: give it and its registry file a `service`" .name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
