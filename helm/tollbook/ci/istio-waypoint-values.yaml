# Ambient mode: a waypoint asks the gate about all that uses it. Traffic to a pod's own address skips a
# waypoint, so the backend takes only the waypoint's.

routes:
  version: 1
  permissions:
    order.read: {role: viewer, read_only: true}
    order.create: {role: operator, read_only: false}
  routes:
    - {operation: order.list, method: GET, path: /orders, permission: order.read, project: default}
    - {operation: order.create, method: POST, path: /orders, permission: order.create, project: default}

istio:
  enabled: true
  ambient: true
  targets:
    - name: orders
      namespace: shop
      at: waypoint
      targetRefs: [{kind: Gateway, name: waypoint}]
  callers: [cluster.local/ns/shop/sa/waypoint]

backends:
  - name: orders
    namespace: shop
    selector: {app: orders}
    principals: [cluster.local/ns/shop/sa/waypoint]
