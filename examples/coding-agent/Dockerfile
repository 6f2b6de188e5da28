FROM node:22
RUN npm install --global @anthropic-ai/claude-code
