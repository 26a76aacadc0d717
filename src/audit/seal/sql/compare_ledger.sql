-- Where the ledger and the audit disagree. It calls none of the schema's functions, since those are in doubt too.
WITH recorded AS (
    SELECT * FROM ql3.security_audit_events
    WHERE 'admin_change' = ANY (reasons) AND operation_id ~ '^admin\.(project|subject|key|role|limit|approval)\.'
), retired AS (
    -- Under schema 1, an entry was dated a moment after its audit row.
    SELECT coalesce(max(covers_until) + interval '1 minute', '-infinity') AS until FROM ql3.audit_seals
    WHERE number = (SELECT max(last_seal) FROM ql3.audit_retirements)
)
SELECT event_id, entry.change_id, recorded.occurred_at, count(*) OVER () AS total
FROM ql3.change_ledger entry FULL JOIN recorded USING (event_id)
WHERE CASE
    WHEN entry.change_id IS NULL THEN true
    WHEN recorded.occurred_at IS NULL THEN entry.changed_at >= (SELECT until FROM retired)
    -- A row from schema 1 has only these.
    WHEN recorded.details IS NULL THEN
        ('admin.' || entry.action, entry.actor, entry.authentication_id, entry.project_id, entry.version)
        IS DISTINCT FROM (
            recorded.operation_id::text, recorded.subject_type || ':' || recorded.subject_id,
            recorded.authentication_id::text, recorded.project_id::text,
            coalesce(recorded.project_version, recorded.binding_version, entry.version))
    ELSE recorded.details -> 'change' IS DISTINCT FROM jsonb_strip_nulls(to_jsonb(entry)) || jsonb_build_object(
        'changed_at', to_char(entry.changed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'))
END
ORDER BY recorded.occurred_at, entry.change_id LIMIT 100
