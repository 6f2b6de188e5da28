FROM node:22
RUN apt-get update && apt-get install -y gh && npm install --global @anthropic-ai/claude-code
