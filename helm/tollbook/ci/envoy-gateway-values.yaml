# Envoy Gateway asks the gate about one HTTPRoute. Only its proxies reach the gate and the backend.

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
