{{- if include "sojourn.count" (list "serve.replicas" (.Values.serve.replicas | default 0)) | int }}
{{- $command := list "sojourn" "serve" .Values.app "--host" "0.0.0.0" "--port" "8000" }}
{{- $serve := dict "root" . "role" "serve" "command" $command "grace" 45 -}}
{{ include "sojourn.workload" $serve }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sojourn.metadata" $serve | nindent 2 }}
spec:
  selector:
    {{- include "sojourn.selector" $serve | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http }
{{- end }}
