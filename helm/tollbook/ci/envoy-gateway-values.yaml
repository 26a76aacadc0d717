# Envoy Gateway asks the gate about one HTTPRoute. Only its proxies reach the gate and the backend.

routes:
  version: 1
  permissions:
    order.read: {role: viewer, read_only: true}
    order.create: {role: operator, read_only: false}
  routes:
    - {operation: order.list, method: GET, path: /orders, permission: order.read, project: default}
    - {operation: order.create, method: POST, path: /orders, permission: order.create, project: default}

followRequests: true

envoyGateway:
  enabled: true
  targets:
    - name: orders
      namespace: shop
      targetRefs: [{kind: HTTPRoute, name: orders}]

networkPolicy:
  enabled: true
  checkFrom: &proxies
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: envoy-gateway-system}
      podSelector:
        matchLabels: {app.kubernetes.io/name: envoy}

backends:
  - name: orders
    namespace: shop
    selector: {app: orders}
    from: *proxies
