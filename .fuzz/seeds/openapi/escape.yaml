openapi: 3.1.0
paths: { $ref: "#/\e[2J" }
