-- The grants that held at $1, in project $2 or in all.
--
-- Subjects and projects keep no versions. Their state at $1 is what the next change after it found,
-- or else what it is now. A person's names are those that they have now.
SELECT g.project_id, g.grantee_type || ':' || g.grantee_id AS subject, g.role, g.expires_at, g.version, g.eligible_as,
       g.created_at AS granted_at, made.actor AS granted_by, made.on_behalf_of,
       -- A shift's reason is its request's.
       coalesce((SELECT l.reason FROM ql3.change_ledger l
                 WHERE coalesce(l.credential_id, l.approval_id, l.project_id, '') = made.after ->> 'approval_id'
                   AND l.action = 'approval.request' LIMIT 1), made.reason) AS reason,
       CASE WHEN EXISTS (
                SELECT FROM (SELECT g.grantee_type, g.grantee_id UNION ALL
                             SELECT * FROM ql3.names_of(g.grantee_type, g.grantee_id)
                             WHERE strpos(g.grantee_id, ':') > 0 AND subject_type = 'user') name (type, id)
                WHERE 'disabled' = coalesce(
                    (SELECT coalesce(l.before->>'state', 'active') FROM ql3.change_ledger l
                     WHERE l.subject = name.type || ':' || name.id AND l.action ^@ 'subject.' AND l.changed_at > $1
                     ORDER BY l.change_id LIMIT 1),
                    (SELECT s.state FROM ql3.identity_subjects s WHERE (s.subject_type, s.subject_id) = (name.type, name.id))))
            THEN 'subject_disabled' ELSE 'active'
       END AS status,
       coalesce(later.state, p.state) AS project_state
FROM (
    SELECT *, first_value(keeps || version) OVER (PARTITION BY project_id, grantee_type, grantee_id ORDER BY version DESC) AS counted
    FROM ql3.grant_versions WHERE created_at <= $1::timestamptz AND ($2::text IS NULL OR project_id = $2)
) g
JOIN ql3.projects p USING (project_id)
LEFT JOIN (
    SELECT DISTINCT ON (project_id) project_id, coalesce(before->>'state', 'active') AS state FROM ql3.change_ledger
    WHERE action ^@ 'project.' AND changed_at > $1 ORDER BY project_id, change_id
) later USING (project_id)
LEFT JOIN LATERAL (
    -- Spelt as the ledger's index by version has it.
    SELECT * FROM ql3.change_ledger l
    WHERE coalesce(l.credential_id, l.approval_id, l.project_id, '') = g.project_id AND l.version = g.version
      AND coalesce(l.subject, l.group_id, '') =
          CASE g.grantee_type WHEN 'group' THEN g.grantee_id ELSE g.grantee_type || ':' || g.grantee_id END
      AND l.action = 'role.grant' AND (l.group_id IS NOT NULL) = (g.grantee_type = 'group')
    LIMIT 1
) made ON true
WHERE g.version = ANY (g.counted) AND g.state = 'active' AND coalesce(g.expires_at > $1, true)
ORDER BY g.project_id, g.grantee_type, g.grantee_id, g.version
