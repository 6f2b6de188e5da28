apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/instance: {{ toJson .Release.Name }} }
  # The new pod takes /etc/agent-box over before the old one's volume goes.
  updateStrategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/instance: {{ toJson .Release.Name }} }
    spec:
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: node
          image: {{ required "set `image` to one built from packaging/Dockerfile" .Values.image | toJson }}
          imagePullPolicy: {{ toJson .Values.imagePullPolicy }}
          command: [sh, /config/node.sh]
          env:
            - { name: RESTART, value: {{ toJson .Values.restartCommand }} }
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.uid } } }
          securityContext: { privileged: true }
          resources:
            requests: { cpu: 1m, memory: 8Mi }
          startupProbe:
            exec: { command: [test, -e, /tmp/installed] }
            periodSeconds: 2
            failureThreshold: 150
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
      volumes:
        - name: config
          projected:
            defaultMode: 0600
            sources:
              - configMap:
                  name: {{ .Release.Name }}-boxes
                  items:
                    - { key: node.sh, path: node.sh }
                    {{- if .Values.boundary }}
                    - { key: boundary.yaml, path: boundary.yaml }
                    {{- end }}
                    {{- range $name, $_ := .Values.boxes }}
                    {{- range $file := list "policy.yaml" "box.toml" }}
                    - { key: {{ toJson (print $name "." $file) }}, path: {{ toJson (print "boxes/" $name "/" $file) }} }
                    {{- end }}
                    {{- end }}
                  # Boxes that a newer release has dropped must not hold up this pod's other changes.
                  optional: true
              {{- range $name, $secret := .Values.secrets }}
              # A Secret that is missing stops only the boxes that need it.
              - secret:
                  name: {{ required (printf "secrets.%s needs a `name`" $name) $secret.name | toJson }}
                  optional: true
                  items:
                    - key: {{ required (printf "secrets.%s needs a `key`" $name) $secret.key | toJson }}
                      path: {{ toJson (print "secrets/" $name) }}
              {{- end }}
