services:
  triage:
    build: .
    image: on-call
    runtime: agent-box
    annotations:
      io.agent-box.box: on-call
    environment:
      REPOSITORY: acme/app
      CHANNEL: incidents
    volumes:
      - ./runbook.md:/runbook.md:ro
    working_dir: /tmp
    command: [sh, -c, claude --allowedTools=Bash -p < /runbook.md]
