# Envoy Gateway signs browsers in to a backend that has no sign-in, and scripts use keys on the same host.
# The HTTPRoute has two rules with one backend: `scripts` matches any Authorization header, and `browsers` the rest.

routes:
  version: 1
  service: notebooks
  permissions:
    run: {role: operator}
  routes:
    - operation: notebooks.run
      method: [ANY, UPGRADE]
      path: /{**rest}
      permission: run
      project: default
      credentials: [bearer, session]
      backend: {assertion: true}

credentials:
  assertionKey: {secret: tollbook-assertions, key: keys}

oidc:
  issuer: https://login.example.com
  clientId: tollbook
  scopes: [groups, offline_access]
  session: {clientId: tollbook-sites, clientSecret: tollbook-sites}

# Whoever can call the gate gets assertions from it.
networkPolicy:
  enabled: true
  checkFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: envoy-gateway-system}

followRequests: true

envoyGateway:
  enabled: true
  targets:
    - name: scripts
      namespace: shop
      service: notebooks
      targetRefs: [{kind: HTTPRoute, name: notebooks, sectionName: scripts}]
      recomputeRoute: false
    - name: browsers
      namespace: shop
      service: notebooks
      targetRefs: [{kind: HTTPRoute, name: notebooks, sectionName: browsers}]
      signInHost: notebooks.example.com
