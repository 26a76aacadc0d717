SELECT project_id, grantee_type || ':' || grantee_id AS subject, role, state, expires_at, eligible_as,
       latest_version AS version, version AS grant_version, created_at AS changed_at,
       (SELECT coalesce(l.on_behalf_of, l.actor) FROM ql3.change_ledger l
        WHERE coalesce(l.credential_id, l.approval_id, l.project_id, '') = b.project_id AND l.action = 'role.grant'
          AND coalesce(l.subject, l.group_id, '') = CASE grantee_type WHEN 'group' THEN '' ELSE grantee_type || ':' END || grantee_id
          AND l.version BETWEEN CASE b.state WHEN 'revoked' THEN 1 ELSE b.version END AND b.version AND l.after ->> 'role' = b.role
        ORDER BY l.version DESC LIMIT 1) AS granted_by,
       CASE WHEN state = 'revoked' THEN 'revoked'
            WHEN NOT is_live THEN 'expired'
            WHEN grantee_type <> 'group' AND ql3.is_shut_out(grantee_type, grantee_id) THEN 'subject_disabled'
            ELSE 'active'
       END AS status
FROM ql3.current_grants b
