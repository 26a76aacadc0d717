-- When each of the keys $1 last authenticated a request, allowed or not, from $2 on if that is given.
-- What has been noted is looked up, and only the rest of the audit is searched.
SELECT credential_id, max(last_used_at) AS last_used_at
FROM (
    SELECT credential_id, last_used_at FROM ql3.key_uses WHERE credential_id = ANY ($1::text[])
    UNION ALL
    SELECT k.credential_id, e.occurred_at
    FROM ql3.api_credentials k
    JOIN ql3.security_audit_events e ON e.authentication_id = 'api_credential:' || k.credential_id || ':' || k.version
    WHERE k.credential_id = ANY ($1)
      AND e.occurred_at >= (SELECT coalesce(max(until), '-infinity') FROM ql3.uses_noted)
) uses
WHERE last_used_at >= coalesce($2::timestamptz, '-infinity')
GROUP BY 1
