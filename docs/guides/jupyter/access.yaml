version: 1
projects:
  default:
    grants:
      - {to: "group:sso:data", role: operator}
      - {to: "group:sso:sre", role: viewer}
      - {to: "api_app:nightly", role: operator}
    eligible:
      - {to: "group:sso:sre", role: operator, for: 4h, approvers: "group:sso:sre"}
