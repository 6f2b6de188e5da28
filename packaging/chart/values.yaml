# Built from packaging/Dockerfile.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Each box's policy.yaml and box.toml:
#   coder:
#     policy: |
#       version: 1
#     config: |
#       [kubernetes]
#       namespaces = ["agents"]
boxes: {}

# What `secret://NAME` reads, from Secrets in the release's namespace:
#   anthropic: { name: agent-keys, key: anthropic }
secrets: {}

# The text of boundary.yaml: no policy beyond it starts or reloads.
boundary: ""

# The nodes that get the runtime, and so the boxed pods.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []

# Added to a boxed pod's requests and limits, for the supervisor, netfence and keeper.
overhead:
  memory: 64Mi

# Run on the node, once, after containerd's configuration has changed.
restartCommand: systemctl restart containerd
