# The sample teams' people and programs, and what they do all day.

people:
  - { name: noor, groups: [security], about: "Noor administers the portal, in every project" }
  - { name: ada, groups: [], about: "Ada owns payments, so she also grants its roles" }
  - { name: grace, groups: [on-call], about: "Grace is an admin of payments and reporting, through a group" }
  - { name: linus, groups: [engineers], about: "Linus is a viewer, and sees only his own roles and requests" }

keys:
  - { id: checkout-prod, subject: "api_app:checkout", project: payments, expires: 90d }
  - { id: checkout-staging, subject: "api_app:checkout", project: payments, expires: never }
  - { id: partner-shop, subject: "api_app:partner-shop", project: payments, expires: 1y }
  - { id: reconciler, subject: "api_app:reconciler", project: payments, expires: 6d }
  - { id: refund-helper, subject: "agent:refund-helper", project: payments, expires: 30d }
  - { id: analyst, subject: "agent:analyst", project: reporting, expires: 30d }
  - { id: helpdesk, subject: "api_app:helpdesk", project: support, expires: 90d }

# Each is sent every so many seconds, with the key or by the person that `by` names; anyone else has a wrong key. The
# other fields say what the gate makes of it, for the invented rows of the past day, or of the `hours` before now.
habits:
  - { by: checkout-prod, request: POST /teams/payments/charges, every: 4, operation: charge.create, from: 10.4.0.12 }
  - { by: checkout-prod, request: GET /teams/payments/charges, every: 19, operation: charge.list, from: 10.4.0.12 }
  - { by: partner-shop, request: GET /teams/payments/charges, every: 7, operation: charge.list, from: 198.51.100.20 }
  - { by: helpdesk, request: GET /teams/support/tickets, every: 11, operation: ticket.list, from: 10.4.2.8 }
  - { by: refund-helper, request: GET /teams/payments/charges, every: 29, operation: charge.list, from: 10.4.1.5 }
  - { by: analyst, tool: list_tables, every: 97, from: 10.4.3.2 }
  - { by: analyst, tool: describe_table, every: 61, from: 10.4.3.2 }
  - { by: analyst, tool: run_query, every: 23, from: 10.4.3.2 }
  - { by: linus, request: GET /teams/payments/charges, every: 601, operation: charge.list, from: 10.9.0.31 }
  - { by: linus, request: POST /teams/payments/refunds, every: 1801, operation: refund.create, from: 10.9.0.31, reason: permission_missing }
  - { by: reconciler, request: GET /teams/payments/invoices, every: 31, operation: invoice.list, from: 10.4.1.9, shadow: true }
  - { by: reconciler, request: GET /teams/payments/payouts, every: 127, operation: payout.export, from: 10.4.1.9, shadow: true, reason: permission_missing }
  - { by: helpdesk, request: GET /teams/payments/charges, every: 307, operation: charge.list, from: 10.4.2.8, reason: key_outside_project }
  - { by: an old job, request: GET /teams/payments/charges, every: 9, operation: charge.list, from: 10.4.7.77, reason: static_token_mismatch, hours: [17, 14.5] }
  # This key has leaked, and is still in force.
  - { by: checkout-staging, request: GET /teams/payments/charges, every: 37, operation: charge.list, from: 203.0.113.66, hours: [6, 0] }
  - { by: checkout-staging, request: GET /teams/payments/cards, every: 5, operation: card.export, from: 203.0.113.66, reason: permission_missing, hours: [5.5, 4] }

# What the agents need a person for. One with no `decision` waits for the user, and is sent again until it has run.
asks:
  - by: analyst
    tool: execute_sql
    body: { database: warehouse, sql: "DROP TABLE customers;" }
    decision: [deny, "Dashboards still read this table"]
  - by: refund-helper
    request: POST /teams/payments/refunds
    body: { charge: ch_8Hq2mV, amount: "49.00", currency: EUR, note: "Charged twice" }
    decision: [grant, "Confirmed in ticket 4812"]
  - by: refund-helper
    request: POST /teams/payments/refunds
    body: { charge: ch_3Nf7kQ, amount: "1840.00", currency: EUR, note: "The customer says that the order never arrived" }
  - by: analyst
    tool: execute_sql
    body:
      database: warehouse
      dry_run: false
      sql: |-
        DELETE FROM orders
        WHERE status = 'abandoned'
          AND created_at < now() - interval '2 years';
