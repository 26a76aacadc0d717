# A complete example: the sidecar of the pods labelled app=orders, in the namespace shop, asks the gate.

routes:
  version: 1
  permissions:
    order.read: {role: viewer, read_only: true}
    order.create: {role: operator, read_only: false}
  routes:
    - {operation: health, method: GET, path: /healthz, access: public}
    - {operation: order.list, method: GET, path: /orders, permission: order.read, project: default}
    - {operation: order.create, method: POST, path: /orders, permission: order.create, project: default}

followRequests: true

istio:
  enabled: true
  targets:
    - name: orders
      namespace: shop
      at: sidecar
      selector: {app: orders}
  # A sidecar calls Check with its own pod's identity.
  callers: [cluster.local/ns/shop/sa/orders]
