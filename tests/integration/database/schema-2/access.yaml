version: 1
projects:
  search:
    grants:
      - {to: "group:sso:search", role: operator}
      - {to: "user:sso:carol", role: viewer, expires: 2099-02-01}
limits:
  "api_app:crawler": [100/s]
