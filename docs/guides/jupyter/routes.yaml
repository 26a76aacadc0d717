version: 1
service: notebooks

permissions:
  read: {role: viewer, read_only: true}
  run: {role: operator}

defaults:
  project: default
  credentials: [bearer, session]
  path_allows: [trailing_slash]

routes:
  - {operation: notebooks.read, method: GET, path: "/{**rest}", permission: read}
  # A kernel's WebSocket runs code.
  - {operation: notebooks.run, method: [ANY, UPGRADE], path: "/{**rest}", permission: run}
