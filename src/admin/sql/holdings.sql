-- The keys, roles and eligibilities that still work, and that the subjects $1 hold or that the subjects $2 handed out. At most $3.
--
-- Whoever has a key or an administering role can hand out more in the portal, so the chain goes on from each, for as
-- long as it lasted. `is_seen` holds while the chain is of keys alone: the first could then act as each of the others.
WITH RECURSIVE givings AS NOT MATERIALIZED (
    SELECT change_id, request_id, changed_at, actor, on_behalf_of, authentication_id, project_id, credential_id, version, subject,
           coalesce(subject, 'group:' || group_id) AS holder, action, after
    FROM ql3.change_ledger WHERE action IN ('key.issue', 'key.rotate', 'key.import', 'role.grant', 'role.eligible')
), chain AS (
    SELECT change_id, credential_id IS NOT NULL AS is_seen FROM givings WHERE actor = ANY ($2::text[]) OR on_behalf_of = ANY ($2)
    UNION
    SELECT next.change_id, chain.is_seen AND next.credential_id IS NOT NULL
    -- Each OFFSET keeps its subquery to one index, however stale the statistics are.
    FROM chain, LATERAL (SELECT * FROM givings WHERE change_id = chain.change_id OFFSET 0) g, LATERAL (
        SELECT least((g.after ->> 'expires_at')::timestamptz, min(ends_at), 'infinity') AS until,
               (array_agg(request_id ORDER BY change_id))[1] AS ended_by
        FROM (
            SELECT change_id, request_id,
                   greatest(changed_at, CASE version WHEN g.version + 1 THEN (after ->> 'grace_until')::timestamptz END) AS ends_at
            FROM ql3.change_ledger WHERE credential_id = g.credential_id AND version > g.version
            UNION ALL
            SELECT change_id, request_id, changed_at
            FROM (SELECT * FROM ql3.change_ledger WHERE subject = g.subject AND g.credential_id IS NULL OFFSET 0) l
            WHERE l.change_id > g.change_id AND l.project_id = g.project_id AND l.action = 'role.revoke' AND l.after -> 'role' = g.after -> 'role'
        ) endings
        HAVING g.credential_id IS NOT NULL OR (g.action = 'role.grant' AND g.after ->> 'role' IN ('admin', 'owner')) OFFSET 0
    ) lasted, LATERAL (SELECT * FROM givings WHERE actor = g.subject OFFSET 0) next
    WHERE next.authentication_id = 'admin:portal' AND next.change_id > g.change_id
      -- The change that ends a key or a role may be made with it, as when a key rotates itself.
      AND (next.changed_at < lasted.until OR next.request_id = lasted.ended_by)
      AND (g.project_id IS NULL OR next.project_id = g.project_id)
), handed AS (
    SELECT g.*, coalesce(g.on_behalf_of, g.actor) AS giver, is_seen
    FROM (SELECT change_id, bool_or(is_seen) AS is_seen FROM chain GROUP BY 1) found JOIN givings g USING (change_id)
), own AS (
    SELECT split_part(name, ':', 1) COLLATE "C" AS kind, substr(name, strpos(name, ':') + 1) COLLATE "C" AS id FROM unnest($1::text[]) name
), keys AS (
    SELECT DISTINCT ON (k.credential_id) k.credential_id, k.subject_type || ':' || k.subject_id AS holder, k.project_id, k.role,
           k.expires_at, tied.tie, tied.giver
    FROM (
        SELECT k.credential_id, k.version, 'own' AS tie, NULL AS giver
        FROM own JOIN ql3.api_credentials k ON (k.subject_type, k.subject_id) = (own.kind, own.id)
        UNION ALL
        SELECT credential_id, version, CASE WHEN is_seen THEN 'saw_secret' ELSE 'handed_out' END, giver FROM handed
    ) tied, LATERAL (
        SELECT credential_id, version, state, subject_type, subject_id, project_id, role, expires_at, grace_until
        FROM ql3.api_credentials k WHERE k.credential_id = tied.credential_id ORDER BY k.version DESC LIMIT 1) k
    WHERE k.state = 'active' AND coalesce(k.expires_at > statement_timestamp(), true)
      AND (k.version = tied.version OR (k.version = tied.version + 1 AND k.grace_until > statement_timestamp()))
    ORDER BY k.credential_id, array_position('{own,saw_secret}', tied.tie)
), roles AS (
    SELECT DISTINCT ON (kind, project_id, holder, role) * FROM (
        SELECT 'role' AS kind, g.project_id, g.grantee_type || ':' || g.grantee_id AS holder, g.role, g.expires_at, 'own' AS tie, NULL AS giver
        FROM own JOIN ql3.current_grants g ON (g.grantee_type, g.grantee_id) = (own.kind, own.id) WHERE g.is_live
        UNION ALL
        SELECT 'role', g.project_id, h.holder, g.role, g.expires_at, 'handed_out', h.giver
        FROM handed h JOIN ql3.current_grants g
          ON (g.project_id, g.grantee_type, g.grantee_id, g.version)
           = (h.project_id, split_part(h.holder, ':', 1), substr(h.holder, strpos(h.holder, ':') + 1), h.version)
        WHERE g.is_live AND h.action = 'role.grant'
        UNION ALL
        SELECT 'eligibility', e.project_id, e.subject, e.role, NULL, CASE WHEN e.subject = ANY ($1) THEN 'own' ELSE 'handed_out' END, h.giver
        FROM ql3.current_eligibilities e LEFT JOIN handed h
          ON (h.action, h.project_id, h.holder, h.version, h.after ->> 'role') = ('role.eligible', e.project_id, e.subject, e.version, e.role)
        WHERE e.is_live AND (e.subject = ANY ($1) OR h.giver IS NOT NULL)
    ) tied
    ORDER BY kind, project_id, holder, role, tie = 'own' DESC
)
SELECT * FROM (
    SELECT 'key' AS kind, credential_id AS id, holder, project_id, role, expires_at, tie, giver AS given_by FROM keys
    UNION ALL
    SELECT kind, project_id || '/' || holder, holder, project_id, role, expires_at, tie, giver FROM roles
) found
ORDER BY array_position('{own,saw_secret}', tie), kind, id, role LIMIT $3
