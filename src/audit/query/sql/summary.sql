-- The totals, and the refusals that have rows by cause. $13 is how many of those.
, causes AS (
    SELECT count(*) AS requests, split_part(subject, ':', 1) AS subject_type, substr(subject, strpos(subject, ':') + 1) AS subject_id,
           project_id, operation_id, outcome, reasons,
           max(occurred_at) AS last_occurred_at, max(event_id::text COLLATE "C") AS last_event_id
    FROM requests WHERE outcome <> 'allowed' AND event_id IS NOT NULL
    GROUP BY subject, project_id, operation_id, outcome, reasons
)
SELECT json_build_object(
    'requests', total.requests,
    'handshakes', total.handshakes,
    'refused', (SELECT coalesce(sum(requests), 0) FROM causes) + (SELECT coalesce(sum(requests), 0) FROM tallied),
    'group_count', (SELECT count(*) FROM causes),
    'groups', ARRAY(SELECT causes FROM causes
                    ORDER BY requests DESC, subject_type, subject_id, project_id, operation_id, outcome, reasons LIMIT $13),
    'unrecorded', ({unrecorded}))
FROM (SELECT coalesce(sum(requests), 0) AS requests, count(*) FILTER (WHERE is_handshake) AS handshakes FROM requests) total
