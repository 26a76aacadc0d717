-- Every request that the filter matches. Those with no row have no `event_id`, and many share a line.
WITH tallied AS NOT MATERIALIZED (SELECT * FROM ql3.tallies WHERE {tally_fits}),
requests AS NOT MATERIALIZED (
    SELECT 1::bigint AS requests, occurred_at, event_id,
           coalesce(subject_type || ':' || subject_id, details #>> '{refused,subject}') AS subject,
           authentication_id::text, project_id::text, operation_id::text, outcome::text, reasons::text[] COLLATE "C" AS reasons,
           details ->> 'source_ip' AS source_ip, NULL::text COLLATE "C" AS why,
           outcome = 'allowed' AND details @> '{"mcp": {"handshake": true}}' AS is_handshake
    FROM ql3.security_audit_events
    WHERE {matching} AND NOT reasons && '{admin_change,stream_closed,request_ended}' AND ($11 IS NULL OR enforced = $11)
    UNION ALL
    SELECT requests, last_at, NULL, nullif(nullif((kind).subject, ''), '*'),
           NULL, CASE WHEN (kind).project_id NOT IN ('', '*', '{id}') THEN (kind).project_id END,
           CASE (kind).operation_id WHEN '*' THEN '' ELSE (kind).operation_id END, (kind).outcome,
           ARRAY[CASE WHEN (kind).reason IN ('', '*') THEN (kind).error ELSE (kind).reason END], NULL, (kind).why, false
    FROM tallied
)
