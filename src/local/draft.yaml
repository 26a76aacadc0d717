# Viewers may read, and operators may do everything. Add a route for whatever needs another rule, such as a GET that
# changes something: the most exact route wins.
version: 1

permissions:
  read: { role: viewer, read_only: true }
  write: { role: operator }

defaults:
  project: PROJECT
  # Many backends serve /admin/ as /admin, so a route for one must not leave the other to the catch-all.
  path_allows: [trailing_slash]
  # Any answer may be a stream or a download, which a revocation must end. Without it, requests cost half as much.
  follow: true

routes:
  - { operation: "NAME.read", method: GET, path: "/PREFIX/{**rest}", permission: read }
  # A WebSocket is no read: it may run code.
  - { operation: "NAME.write", method: [ANY, UPGRADE], path: "/PREFIX/{**rest}", permission: write }
