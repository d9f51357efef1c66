{{- $agent := list . "agent" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "phaseprof.metadata" $agent | nindent 2 }}
data:
  agent.toml: |
    {{- include "phaseprof.agentConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "phaseprof.metadata" $agent | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "phaseprof.selector" $agent | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "phaseprof.selector" $agent | nindent 8 }}
      annotations:
        # A changed configuration replaces the pods.
        checksum/config: {{ include "phaseprof.agentConfig" . | sha256sum | quote }}
    spec:
      {{- include "phaseprof.scheduling" $agent | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-agent
      # The agent sees only the processes of its own PID namespace.
      hostPID: true
      containers:
        - name: phaseprof-agent
          image: {{ include "phaseprof.image" . | quote }}
          args: [agent, --config, /etc/phaseprof/config/agent.toml]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          ports:
            - { name: metrics, containerPort: 4243 }
          startupProbe:
            exec:
              command: [phaseprof, status]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 60
          resources: {{ .Values.agent.resources | toJson }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ .Values.agent.capabilities | toJson }}
            {{- if not (has "SYS_ADMIN" .Values.agent.capabilities) }}
            allowPrivilegeEscalation: false
            {{- end }}
            seccompProfile: { type: RuntimeDefault }
            # The runtimes' own policies keep a container from reading other containers' processes.
            appArmorProfile: { type: Unconfined }
            seLinuxOptions: { type: spc_t }
          volumeMounts:
            - { name: config, mountPath: /etc/phaseprof/config, readOnly: true }
            - { name: state, mountPath: /var/lib/phaseprof }
            - { name: run, mountPath: /run/phaseprof }
            - { name: temporary, mountPath: /var/tmp }
            {{- if .Values.collector.enabled }}
            - { name: tokens, mountPath: /etc/phaseprof/tokens, readOnly: true }
            {{- end }}
            {{- if .Values.agent.secret }}
            - { name: secret, mountPath: /etc/phaseprof/secret, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ .Release.Name }}-agent }
        # The spool outlives the pod, so that an upgrade loses nothing.
        - name: state
          hostPath:
            path: /var/lib/phaseprof/{{ .Release.Namespace }}.{{ .Release.Name }}
            type: DirectoryOrCreate
        - { name: run, emptyDir: {} }
        - { name: temporary, emptyDir: {} }
        {{- if .Values.collector.enabled }}
        - name: tokens
          secret:
            secretName: {{ include "phaseprof.tokenSecret" . | quote }}
            items: [{ key: write, path: write }]
        {{- end }}
        {{- with .Values.agent.secret }}
        - name: secret
          secret: { secretName: {{ quote . }} }
        {{- end }}
