version: 1
permissions:
  db.read: { role: viewer, read_only: true }
  db.export: { role: viewer, read_only: true }
  # So short that the gate need not first read the other cases' rows.
  db.query: { role: viewer, read_only: true, require: "!used('db.export', duration('100ms'))" }
routes:
  - operation: db
    path: "/{project}/mcp"
    project_param: project
    permission: db.read
    mcp: { tools: { query: db.query, export: db.export } }
