{{/* Where archives and checkpoints are kept. */}}

{{/* Called with (list $ "COMPONENT"): the bucket that it uses, if any. */}}
{{- define "tollbook.bucket" -}}
{{- $values := (first .).Values -}}
{{- $archives := $values.maintenance.archiveBucket -}}
{{- $checkpoints := ($values.sealer).checkpointBucket -}}
{{- get (dict "seal" $checkpoints "verify" (or $archives (and ($values.verify).keys $checkpoints)) "maintain" $archives "cli" $archives) (last .) | default "" -}}
{{- end -}}

{{/* With no bucket, the one that is given, or else the chart's own. */}}
{{- define "tollbook.sealersClaim" -}}
{{- with .Values.sealer -}}
{{- if not .checkpointBucket }}{{ .checkpointClaim | default (and .enabled (include "tollbook.name" (list $ "seal"))) | default "" }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The sealer's claim, if the verify job reads its checkpoints from there. */}}
{{- define "tollbook.verifiedClaim" -}}
{{- and (.Values.verify).keys (include "tollbook.sealersClaim" .) | default "" -}}
{{- end -}}

{{/* Called with (list $ "COMPONENT"). Its key, if it has one, is among its secret files. */}}
{{- define "tollbook.objectStoreEnv" -}}
{{- with and (include "tollbook.bucket" .) (first .).Values.objectStore }}
{{- with .endpoint }}
- {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
{{- end }}
{{- with .region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- range .extraEnv }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "tollbook.refuse.evidence" -}}
{{- with .Values.maintenance -}}
{{- if and .retain (ne (list .archiveClaim .archiveBucket | compact | len) 1) -}}
  {{- fail "maintenance.retain needs one place for the archives: set either archiveBucket or archiveClaim" -}}
{{- end -}}
{{- end -}}
{{- with .Values.sealer -}}
{{- if and .checkpointBucket (or .checkpointClaim (not .signingKey)) -}}
  {{- fail "with sealer.checkpointBucket the sealer has no volume: set sealer.signingKey, and no checkpointClaim" -}}
{{- end -}}
{{- end -}}
{{- end -}}
