-- $1 the seal, $2 and $3 the hash and count of the rows found, $4 the reference, $5 the event id.
WITH event AS (
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons, details)
    VALUES ($5, $5::text, 'admin.audit.acknowledge', 'system', 'db:' || session_user, 'admin:cli', 'allowed', '{admin_change}',
            jsonb_build_object('acknowledged', jsonb_build_object('seal', $1, 'rows_hash', $2, 'row_count', $3, 'reference', $4)))
    RETURNING occurred_at, event_id
)
INSERT INTO ql3.audit_acknowledgements (seal, rows_hash, row_count, occurred_at, event_id, acknowledged_by, reference)
SELECT $1, $2, $3, occurred_at, event_id, session_user, $4 FROM event
ON CONFLICT (seal, rows_hash) DO UPDATE
SET (row_count, occurred_at, event_id, acknowledged_by, reference) =
    (excluded.row_count, excluded.occurred_at, excluded.event_id, excluded.acknowledged_by, excluded.reference)
RETURNING event_id
