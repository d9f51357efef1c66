{{- $name := printf "%s-%s-agent" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "phaseprof.metadata" (list . "agent") | nindent 2 }}
---
# A role cannot be narrowed to one node's pods. The agent asks for no others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-agent
    namespace: {{ .Release.Namespace | quote }}
