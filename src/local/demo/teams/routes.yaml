# The sample teams' services.
version: 1

permissions:
  read: { role: viewer, read_only: true }
  write: { role: operator }
  write_with_approval: { role: operator, approval: agents }
  credit:
    role: operator
    require: { rule: "args.currency == 'EUR'", message: Credits are given in EUR only. }
    approval: agents
    approval_unless: "args.amount <= 100"
  export: { role: admin, read_only: true }

defaults:
  audit: { source_ip: true, refused_identity: true }

routes:
  - { operation: charge.list, method: GET, path: /teams/payments/charges, project: payments, permission: read }
  - { operation: charge.create, method: POST, path: /teams/payments/charges, project: payments, permission: write }
  - { operation: refund.create, method: POST, path: /teams/payments/refunds, project: payments, permission: write_with_approval }
  - { operation: credit.create, method: POST, path: /teams/payments/credits, project: payments, permission: credit }
  - { operation: card.export, method: GET, path: /teams/payments/cards, project: payments, permission: export }

  # These two are being moved in, so their rules are not enforced yet.
  - { operation: invoice.list, method: GET, path: /teams/payments/invoices, project: payments, permission: read, mode: shadow }
  - { operation: payout.export, method: GET, path: /teams/payments/payouts, project: payments, permission: export, mode: shadow }

  - { operation: ticket.list, method: GET, path: /teams/support/tickets, project: support, permission: read }

  - operation: warehouse
    path: /teams/reporting/mcp
    project: reporting
    permission: read
    mcp:
      tools: { list_tables: read, describe_table: read, run_query: read, execute_sql: write_with_approval }
