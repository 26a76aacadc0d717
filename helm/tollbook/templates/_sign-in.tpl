{{/* The browser sign-in of `session` routes, at the front Envoy and at Envoy Gateway. */}}

{{- define "tollbook.envoySignsIn" -}}
{{- if and .Values.frontEnvoy.enabled (.Values.oidc).session }}true{{ end -}}
{{- end -}}

{{- define "tollbook.signInEnv" -}}
- {name: TOLLBOOK_OIDC_SESSION_CLIENT_SECRET_FILE, value: /etc/tollbook/sign-in/client-secret}
{{- range $name := list "authorizationEndpoint" "tokenEndpoint" }}
{{- with get $.Values.oidc.session $name }}
- {name: TOLLBOOK_OIDC_{{ snakecase $name | upper }}, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "tollbook.signInMount" -}}
- {name: sign-in, mountPath: /etc/tollbook/sign-in, readOnly: true}
{{- end -}}

{{- define "tollbook.signInVolume" -}}
- name: sign-in
  projected:
    defaultMode: 288  # 0440
    sources:
      - secret: {name: {{ quote .Values.oidc.session.clientSecret }}, items: [{key: client-secret, path: client-secret}]}
{{- end -}}

{{/* A SecurityPolicy's `oidc`. Called with (list $ HOST). */}}
{{- define "tollbook.gatewaySignIn" -}}
{{- $oidc := (first .).Values.oidc -}}
provider: {{ merge (dict "issuer" $oidc.issuer) (pick $oidc.session "authorizationEndpoint" "tokenEndpoint") | toJson }}
clientID: {{ $oidc.session.clientId | default $oidc.clientId | quote }}
clientSecret: {name: {{ quote $oidc.session.clientSecret }}}
scopes: {{ prepend ($oidc.scopes | default list) "openid" | uniq | toJson }}
redirectURL: {{ printf "https://%s/.tollbook/callback" (last .) | quote }}
{{- /* The gate's "Sign in again" leads here. */}}
logoutPath: /.tollbook/sign-in
cookieNames: {idToken: __Host-tollbook-id, accessToken: __Host-tollbook-access}
cookieConfig: {sameSite: Lax}
refreshToken: true
denyRedirect:
  headers:
    - {name: sec-fetch-mode, type: RegularExpression, value: "cors|no-cors|same-origin|websocket"}
    - {name: accept, type: Exact, value: "*/*"}
    - {name: accept, type: Prefix, value: application/}
{{- end -}}

{{- define "tollbook.hasAssertionKey" -}}
{{- if or .Values.credentials.assertionKey (contains "TOLLBOOK_ASSERTION_KEY" (toJson .Values.gate.extraEnv)) }}true{{ end -}}
{{- end -}}

{{- define "tollbook.refuse.signIn" -}}
{{- $hasSessions := false -}}
{{- $hasAssertions := false -}}
{{- range include "tollbook.routes" . | fromYamlArray -}}
  {{- $hasSessions = or $hasSessions (and (kindIs "slice" .credentials) (has "session" .credentials)) -}}
  {{- $hasAssertions = or $hasAssertions (and (kindIs "map" .backend) .backend.assertion) -}}
{{- end -}}
{{- if and $hasAssertions (not (include "tollbook.hasAssertionKey" .)) -}}
  {{- fail "a route has `assertion`, and the gate has no key to sign with: set credentials.assertionKey" -}}
{{- end -}}
{{- if and $hasSessions .Values.frontEnvoy.enabled (not (.Values.oidc).session) -}}
  {{- fail "a route has `session`, and the front Envoy has no client to sign browsers in with: set oidc.session" -}}
{{- end -}}
{{- range $target := .Values.envoyGateway.targets -}}
{{- with .signInHost -}}
  {{- if not ($.Values.oidc).session -}}
    {{- fail (printf "%q has a signInHost, and no client to sign browsers in with: set oidc.session" $target.name) -}}
  {{- end -}}
  {{- range $target.targetRefs -}}
    {{- if ne .kind "HTTPRoute" -}}
      {{- fail (printf "%q would sign browsers in on more than its signInHost: target that host's HTTPRoute" $target.name) -}}
    {{- end -}}
  {{- end -}}
  {{- if and ($.Values.portal).enabled (eq . ($.Values.portal.host | default . | lower)) -}}
    {{- fail (printf "a page of %s could read the portal's tokens if that host served it: set portal.host to another name" .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
