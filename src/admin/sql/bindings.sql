SELECT project_id, grantee_type || ':' || grantee_id AS subject, role, state, expires_at, version,
       created_at AS changed_at,
       CASE WHEN state = 'revoked' THEN 'revoked'
            WHEN NOT is_live THEN 'expired'
            WHEN (SELECT s.state FROM ql3.identity_subjects s
                  WHERE (s.subject_type, s.subject_id) = (grantee_type, grantee_id)) = 'disabled' THEN 'subject_disabled'
            ELSE 'active'
       END AS status
FROM ql3.current_grants
