{{- if not .Values.lines }}{{ fail "name the plant's lines in `lines`" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-plant
data:
  plant.toml: {{ required "give the plant file: --set-file plant=plant.toml" .Values.plant | toJson }}
