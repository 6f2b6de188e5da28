apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agent-box
handler: agent-box
overhead:
  podFixed: {{ toJson .Values.overhead }}
scheduling:
  nodeSelector: {{ toJson .Values.nodeSelector }}
