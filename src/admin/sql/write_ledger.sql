INSERT INTO ql3.change_ledger (
    actor, authentication_id, event_id, action, project_id, subject, credential_id, version, before, after)
SELECT $1, $2, event_id, action, project_id, subject, credential_id, version, before, after
FROM ROWS FROM (
    unnest($3::uuid[]),
    jsonb_to_recordset($4) AS (
        action text, project_id text, subject text, credential_id text, version integer, before jsonb, after jsonb)
) WITH ORDINALITY AS entry (event_id, action, project_id, subject, credential_id, version, before, after, place)
ORDER BY place
