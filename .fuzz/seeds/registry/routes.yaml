version: 1
permissions:
  p: { role: viewer, read_only: true }
issuers:
  - { name: ci, url: "https://a.example/b", audiences: [c], tokens: access, subject_type: agent, ca_file: ca.pem,
      groups_claim: /d/e, allowed_groups: [f], write_groups: [g] }
routes:
  - &base { operation: a, method: GET, path: /a, access: console, host: h.example, mode: shadow }
  - { <<: *base, operation: b, method: PUT, permission: p, project: default, forward_authorization: true }
  - operation: c
    method: POST
    path: /p/{id}:x/{*rest}
    permission: p
    project_param: id
    query: [q]
    cors_preflight: true
