{{- /* After its grace, a worker cancels what still runs, closes its lifespans and sends its last spans. */}}
{{- $grace := add (int .Values.worker.graceSeconds) 30 -}}
{{ include "sojourn.workload" (dict "root" . "role" "worker" "command" (list "python" "worker.py") "grace" $grace) }}
