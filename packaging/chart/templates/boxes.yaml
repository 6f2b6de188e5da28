apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-boxes
data:
  {{- range $name, $box := .Values.boxes }}
  {{- range $key, $_ := omit $box "policy" "config" }}
  {{- fail (printf "boxes.%s.%s is unknown: a box has `policy` and `config`" $name $key) }}
  {{- end }}
  {{ toJson (print $name ".policy.yaml") }}: {{ required (printf "boxes.%s needs a `policy`" $name) $box.policy | toJson }}
  {{ toJson (print $name ".box.toml") }}: {{ default "" $box.config | toJson }}
  {{- end }}
  boundary.yaml: {{ toJson .Values.boundary }}
  node.sh: {{ .Files.Get "files/node.sh" | toJson }}
