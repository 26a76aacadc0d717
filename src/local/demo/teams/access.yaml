# Who may do what in the sample teams, as `tollbook access apply` reads it.
version: 1
projects:
  payments:
    grants:
      - { to: "user:sso:ada", role: owner }
      - { to: "group:sso:on-call", role: admin }
      - { to: "group:sso:engineers", role: viewer }
      - { to: "api_app:checkout", role: operator }
      - { to: "api_app:partner-shop", role: viewer }
      - { to: "api_app:reconciler", role: viewer }
      - { to: "agent:refund-helper", role: operator }
  reporting:
    grants:
      - { to: "user:sso:ada", role: admin }
      - { to: "group:sso:on-call", role: admin }
      - { to: "agent:analyst", role: operator }
  support:
    grants:
      - { to: "user:sso:sofia", role: owner }
      - { to: "api_app:helpdesk", role: operator }
limits:
  "api_app:partner-shop": [10/min, 500000/mo]
  "agent:refund-helper": [600/h]
  "agent:analyst": [5/s, 10000/d]
