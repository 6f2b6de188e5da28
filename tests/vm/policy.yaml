version: 1
network_policies:
  api:
    endpoints:
      - { host: api.example.test, port: 443, protocol: rest, access: read-only }
    binaries:
      - { path: /usr/bin/curl }
