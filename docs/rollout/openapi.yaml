openapi: 3.0.3
info: { title: Orders, version: "1" }
servers:
  - url: https://orders.example.com/v1
paths:
  /shops/{shop}/orders:
    parameters:
      - &shop { name: shop, in: path, required: true, schema: { type: string } }
    get:
      operationId: listOrders
      responses: &ok { "200": { description: Done } }
    post:
      operationId: createOrder
      responses: *ok
  /shops/{shop}/orders/{id}:refund:
    parameters:
      - *shop
      - { name: id, in: path, required: true, schema: { type: string } }
    post:
      operationId: refundOrder
      x-tollbook-permission: orders.refund
      responses: *ok
x-tollbook-permissions:
  orders.refund: { role: admin }
