{{- if .Values.collector.enabled -}}
{{- $collector := list . "collector" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "phaseprof.metadata" $collector | nindent 2 }}
spec:
  selector:
    {{- include "phaseprof.selector" $collector | nindent 4 }}
  ports:
    - { name: http, port: 4242, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "phaseprof.metadata" $collector | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-collector
  replicas: 1
  selector:
    matchLabels:
      {{- include "phaseprof.selector" $collector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "phaseprof.selector" $collector | nindent 8 }}
    spec:
      {{- include "phaseprof.scheduling" $collector | nindent 6 }}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: phaseprof-collector
          image: {{ include "phaseprof.image" . | quote }}
          args:
            - collect
            - --listen=0.0.0.0:4242
            - --store=/var/lib/phaseprof-collector/phaseprof.db
            - --write-tokens=/etc/phaseprof/tokens/write
            - --read-tokens=/etc/phaseprof/tokens/read
            - {{ print "--retention=" .Values.collector.retention | quote }}
            - {{ print "--max-size=" .Values.collector.maxSize | quote }}
            {{- range .Values.collector.flags }}
            - {{ quote . }}
            {{- end }}
          workingDir: /var/lib/phaseprof-collector
          ports:
            - { name: http, containerPort: 4242 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources: {{ .Values.collector.resources | toJson }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: store, mountPath: /var/lib/phaseprof-collector }
            - { name: tokens, mountPath: /etc/phaseprof/tokens, readOnly: true }
            - { name: temporary, mountPath: /var/tmp }
      volumes:
        - name: tokens
          secret: { secretName: {{ include "phaseprof.tokenSecret" . | quote }} }
        - { name: temporary, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.collector.volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.collector.volume.size | quote }} }
{{- end }}
