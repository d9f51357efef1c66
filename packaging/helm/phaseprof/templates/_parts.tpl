{{/* These take a list of the top context and a component's name. */}}

{{- define "phaseprof.selector" -}}
app.kubernetes.io/name: phaseprof
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "phaseprof.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "phaseprof.selector" . | nindent 2 }}
{{- end }}

{{- define "phaseprof.scheduling" -}}
{{- $values := get (first .).Values (last .) -}}
nodeSelector: {{ $values.nodeSelector | toJson }}
tolerations: {{ $values.tolerations | toJson }}
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* These take the top context. */}}

{{- define "phaseprof.image" -}}
{{- $advice := "say where the image is, with --set image.repository=REGISTRY/phaseprof" -}}
{{ required $advice .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "phaseprof.tokenSecret" -}}
{{ .Values.collector.tokenSecret | default (printf "%s-tokens" .Release.Name) }}
{{- end }}

{{- define "phaseprof.agentConfig" -}}
{{- $config := merge (deepCopy .Values.agent.config) (dict "kubernetes" dict) -}}
{{- if .Values.collector.enabled -}}
{{- $url := printf "http://%s-collector.%s.svc:4242" .Release.Name .Release.Namespace -}}
{{- $upload := dict "url" $url "token_file" "/etc/phaseprof/tokens/write" -}}
{{- $_ := set $config "upload" (append ($config.upload | default list) $upload) -}}
{{- end -}}
{{ toToml $config }}
{{- end }}
