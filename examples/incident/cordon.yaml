# An agent investigates an incident. It reads freely, and each write waits for an approver.
#   ./run.sh
cordon: 1
program: /usr/bin/python3
args: [/app/agent.py, "http://cluster.test:8642"]
files:
  - {from: agent.py, to: /app/agent.py}
  - /usr/lib/python3.*
limits:
  time: 1m
grants:
  cluster:
    url: http://cluster.test:8642
    address: 127.0.0.1
    read: [GET /api/**, GET /apis/**]
    write:
      - DELETE /api/v1/namespaces/shop/**
      - {rule: PATCH /apis/apps/v1/namespaces/shop/deployments/*, dry_run: dryRun=All}
    secret: {header: Authorization, format: "Bearer {}"}
