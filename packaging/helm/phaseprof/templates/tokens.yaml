{{- if and .Values.collector.enabled (not .Values.collector.tokenSecret) -}}
{{- /* An upgrade keeps the tokens. */ -}}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (include "phaseprof.tokenSecret" .)).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "phaseprof.metadata" (list . "tokens") | nindent 2 }}
data:
  write: {{ $old.write | default (randAlphaNum 40 | b64enc) | quote }}
  read: {{ $old.read | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
