-- The lines that no block holds: of the rows from $14 on, and of the refusals that have no row. They have the facets in
-- $15, though with $16 only for refusals, and cross no multiple of $17 seconds. With $18, a term has its stored number.
-- The last row has only the tallies by kind.
, requests AS NOT MATERIALIZED (
    SELECT 1::bigint AS requests, occurred_at, operation_id::text, outcome::text, reasons::text[] COLLATE "C" AS reasons,
           outcome = 'allowed' AND details @> '{"mcp": {"handshake": true}}' AS is_handshake, NULL::text COLLATE "C" AS why,
           project_id::text AS project, ql3.subject_of_row(subject_type, subject_id, details) AS subject,
           ql3.key_of_row(authentication_id, details) AS key, details ->> 'source_ip' AS address
    FROM ql3.security_audit_events
    WHERE {matching} AND {in_mode} AND ($14 IS NULL OR occurred_at >= $14)
    UNION ALL
    SELECT requests, last_at, CASE (kind).operation_id WHEN '*' THEN '' ELSE (kind).operation_id END, (kind).outcome,
           ARRAY[CASE WHEN (kind).reason IN ('', '*') THEN (kind).error ELSE (kind).reason END], false, (kind).why,
           CASE WHEN (kind).project_id NOT IN ('*', '{id}') THEN (kind).project_id END, nullif((kind).subject, '*'), NULL, NULL
    FROM tallied
), lines AS (
    SELECT operation_id, outcome, reasons, is_handshake, why,
           CASE WHEN 1 = ANY ($15) AND has_facets THEN project END AS project,
           CASE WHEN 2 = ANY ($15) AND has_facets THEN subject END AS subject,
           CASE WHEN 3 = ANY ($15) AND has_facets THEN key END AS key,
           CASE WHEN 4 = ANY ($15) AND has_facets THEN address END COLLATE "C" AS address,
           sum(requests)::bigint AS requests, max(occurred_at) AS last_at
    FROM requests, LATERAL (SELECT NOT $16 OR outcome <> 'allowed' AS has_facets) asked
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, date_bin(make_interval(secs => $17), occurred_at, 'epoch')
)
SELECT operation_id, outcome, reasons, is_handshake, why, requests, last_at, ARRAY[project, subject, key, address] AS texts,
       ARRAY[CASE WHEN $18 AND project <> '' THEN (SELECT id FROM ql3.id_of_term(1, project)) END,
             CASE WHEN $18 AND subject <> '' THEN (SELECT id FROM ql3.id_of_term(2, subject)) END,
             CASE WHEN $18 AND key <> '' THEN (SELECT id FROM ql3.id_of_term(3, key)) END,
             CASE WHEN $18 AND address <> '' THEN (SELECT id FROM ql3.id_of_term(4, address)) END] AS ids,
       NULL::json AS unrecorded
FROM lines
UNION ALL
SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, ({unrecorded})
