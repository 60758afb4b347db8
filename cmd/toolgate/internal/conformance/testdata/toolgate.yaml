contracts: [shop.ape]
context: {customer: c-17}
gateway: {approval_wait: 0s, record: full}
tools:
  - name: get_order
    description: Looks up an order.
    effect: read
    input_schema:
      type: object
      required: [id]
      properties: {id: {type: string, pattern: '^(?!0)[A-Z0-9]+$'}}
    http: {method: POST, url: "${SHOP_URL}/get_order"}
  - name: refund
    description: Refunds an order.
    approve: amount > 100
    input_schema:
      type: object
      required: [id, amount]
      additionalProperties: false
      properties: {id: {type: string}, amount: {type: number, minimum: 1}}
    http: {method: POST, url: "${SHOP_URL}/refund"}
  - name: send_mail
    description: Sends a message.
    input_schema: {type: object, required: [to], properties: {to: {type: string}}}
    http: {method: POST, url: "${SHOP_URL}/send_mail"}
  - name: give_credit
    description: Gives store credit.
    input_schema: {type: object, required: [code], properties: {code: {type: string}}}
    http: {method: POST, url: "${SHOP_URL}/give_credit"}
  - name: delete_shop
    description: Deletes the shop.
    input_schema: {type: object}
    http: {method: POST, url: "${SHOP_URL}/delete_shop"}
