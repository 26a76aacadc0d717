version: 1
permissions:
  db.read: { role: viewer, read_only: true }
  db.query: { role: viewer, read_only: true, limit: { amount: "size(args.values)", rates: [1000000000/d] } }
routes:
  - { operation: db, path: "/{project}/mcp", project_param: project, permission: db.read, mcp: { tools: { query: db.query } } }
