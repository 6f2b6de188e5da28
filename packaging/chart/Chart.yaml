apiVersion: v2
name: agent-box
description: A RuntimeClass for AI agents, with no network but through a policy, and no real keys inside
version: 0.1.0
