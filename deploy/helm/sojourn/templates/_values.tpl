{{/* Reading values as people write them. YAML makes a float of every unquoted number, and Kubernetes wants text. */}}

{{- define "sojourn.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if kindIs "invalid" . }}
{{- else if and (kindIs "float64" .) (or (ge . 9007199254740992.0) (le . -9007199254740992.0)) }}
{{- fail (printf "YAML has rounded the number %v; put it in quotes" .) }}
{{- else }}{{ toRawJson . }}
{{- end }}
{{- end }}

{{/* A map with its values as text, in JSON. A null leaves its key out. Takes a list: the value's name, and the value. */}}
{{- define "sojourn.texts" -}}
{{- $given := last . | default dict }}
{{- if not (kindIs "map" $given) }}{{ fail (printf "%s must be a map, as in {NAME: value}" (first .)) }}{{ end }}
{{- $texts := dict }}
{{- range $key, $value := $given }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $texts $key (include "sojourn.text" $value) }}{{ end }}
{{- end }}
{{- toJson $texts }}
{{- end }}

{{/* A list of {name: …}, in JSON, from one name or from a list of names or of {name: …}. */}}
{{- define "sojourn.references" -}}
{{- $references := list }}
{{- range ternary . (list .) (kindIs "slice" .) | compact }}
{{- $name := . }}
{{- if kindIs "map" . }}{{ $name = required "Give each Secret as its name, or as {name: …}" .name }}{{ end }}
{{- $references = append $references (dict "name" (include "sojourn.text" $name)) }}
{{- end }}
{{- toJson $references }}
{{- end }}

{{/* Takes a list: the value's name, and the value. Helm's `int` would make 0 of "5m". */}}
{{- define "sojourn.count" -}}
{{- $text := include "sojourn.text" (last .) }}
{{- if not (regexMatch "^(0|[1-9][0-9]*)$" $text) }}
{{- fail (printf "%s is %q; give a whole number" (first .) $text) }}
{{- end }}
{{- $text }}
{{- end }}

{{/* Takes a list: the value's name, and the value, which is a word or, as Kubernetes has it, {type: word}. */}}
{{- define "sojourn.strategy" -}}
{{- $given := last . | default "RollingUpdate" }}
{{- if and (kindIs "map" $given) (eq (keys $given | join ",") "type") }}{{ $given = $given.type }}{{ end }}
{{- $text := include "sojourn.text" $given }}
{{- if eq (lower $text) "recreate" }}{ type: Recreate }
{{- else if eq (lower $text) "rollingupdate" }}{ type: RollingUpdate, rollingUpdate: { maxUnavailable: 0, maxSurge: 25% } }
{{- else }}{{ fail (printf "%s is %q; give RollingUpdate or Recreate" (first .) $text) }}
{{- end }}
{{- end }}

{{/* Takes the chart's context. */}}
{{- define "sojourn.image" -}}
{{- $image := .Values.image }}
{{- $tag := include "sojourn.text" $image.tag | default .Chart.AppVersion }}
{{- if and (kindIs "float64" $image.tag) (contains "." $tag) }}
{{- fail (printf "image.tag was read as the number %s, as 1.10 would be read as 1.1; put it in quotes" $tag) }}
{{- end }}
{{- include "sojourn.text" $image.repository }}{{ hasPrefix "sha256:" $tag | ternary "@" ":" }}{{ $tag }}
{{- end }}

{{- define "sojourn.tolerations" -}}
{{- $tolerations := deepCopy (. | default list) }}
{{- range $toleration := $tolerations }}
{{- if hasKey . "value" }}{{ $_ := set . "value" (include "sojourn.text" .value) }}{{ end }}
{{- end }}
{{- toJson $tolerations }}
{{- end }}
