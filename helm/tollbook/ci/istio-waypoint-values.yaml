# Ambient mode: the Service's waypoint asks the gate. Traffic to a pod's own address skips a waypoint,
# so the backend takes only the waypoint's.

istio:
  enabled: true
  targets:
    - name: orders
      namespace: shop
      at: waypoint
      targetRefs: [{kind: Service, name: orders}]
  callers: [cluster.local/ns/shop/sa/waypoint]

backends:
  - name: orders
    namespace: shop
    selector: {app: orders}
    principals: [cluster.local/ns/shop/sa/waypoint]
