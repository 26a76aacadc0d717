# The ingress gateway asks the gate about one host, and nothing else may reach the backend.

istio:
  enabled: true
  targets:
    - name: ingress
      namespace: istio-system
      at: gateway
      selector: {istio: ingressgateway}
      hosts: [orders.example.com]
  callers: [cluster.local/ns/istio-system/sa/istio-ingressgateway-service-account]

backends:
  - name: orders
    namespace: shop
    selector: {app: orders}
    principals: [cluster.local/ns/istio-system/sa/istio-ingressgateway-service-account]
