{{- define "brinell.name" -}}
{{- $name := printf "%s-%s" .root.Release.Name (.line.name | lower | replace "_" "-") -}}
{{- if gt (len $name) 44 }}{{ fail (printf "%s is too long: the release and the line may have 43 characters together" $name) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "brinell.labels" -}}
app.kubernetes.io/name: brinell
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ include "brinell.name" . }}
{{- end }}
