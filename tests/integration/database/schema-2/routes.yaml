version: 1
permissions:
  db.read: {role: viewer, read_only: true}
  db.drop: {role: operator, approval: everyone}
defaults: {project_param: p, audit: {source_ip: true, refused_identity: true, params: [p]}}
routes:
  - {operation: run.list, method: GET, path: '/api/v3/projects/{p}/runs', permission: db.read}
  - {operation: table.drop, method: POST, path: '/db/{p}/drop', permission: db.drop}
  - {operation: table.old, method: GET, path: '/db/{p}/old', permission: db.read, mode: shadow, query: [page]}
