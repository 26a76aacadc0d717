-- Who passed since $1, on the operations in $2 or with a token of an issuer in $3. Shadow mode passes the refused too.
-- $5 has the reasons of the rows that are no request.
WITH passed AS (
    SELECT operation_id, subject_type || ':' || subject_id AS subject, project_id, outcome = 'allowed' AS was_allowed,
           CASE WHEN authentication_id ^@ 'oidc:' THEN 'oidc' ELSE authentication_id END AS credential,
           coalesce(array_agg(DISTINCT details ->> 'group') FILTER (WHERE details ? 'group'), '{}') AS groups,
           count(*) AS requests, max(occurred_at) AS last_seen
    FROM ql3.security_audit_events
    WHERE occurred_at >= $1 AND NOT reasons && $5
      AND (outcome = 'allowed' OR (NOT enforced AND outcome NOT LIKE '%unavailable'))
      AND (operation_id = ANY ($2) OR (authentication_id ^@ 'oidc:' AND split_part(subject_id, ':', 1) = ANY ($3)))
    GROUP BY 1, 2, 3, 4, 5 ORDER BY requests DESC LIMIT $4
)
SELECT passed.*, (
    SELECT key.project_id FROM ql3.api_credentials key
    WHERE key.credential_id = substring(credential FROM '^api_credential:(.*):[0-9]+$') ORDER BY key.version DESC LIMIT 1
) AS key_project
FROM passed ORDER BY requests DESC
