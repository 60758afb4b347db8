openapi: 3.1.0
info: {title: Shop, version: "1"}
servers: [{url: "https://shop.example/v1"}]
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: getOrder, summary: Look up an order.}
    patch: {operationId: orders/update, summary: Change an order.}
    delete: {operationId: deleteOrder, summary: Delete an order.}
