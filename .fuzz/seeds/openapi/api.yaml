openapi: 3.1.0
info: { title: A }
servers: [{ url: "https://{h}/{v}", variables: { v: { default: v1 } } }]
security: [{}]
x-tollbook-permissions: { p: { role: admin, read_only: true } }
paths:
  /a/{org}:
    parameters: [{ name: q, in: query, schema: { type: string } }]
    get: { operationId: a/b, summary: C, x-tollbook-permission: p }
    put: { x-tollbook-access: public, callbacks: {} }
  /b: { $ref: "#/paths/~1a~1{org}", head: {} }
