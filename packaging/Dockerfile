# The image from which the chart installs the binaries: docker build -f packaging/Dockerfile target/release
FROM debian:12-slim
COPY agent-box containerd-shim-agent-box-v1 /opt/agent-box/
