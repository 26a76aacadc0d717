SELECT a.approval_id AS id,
       CASE WHEN a.used_by IS NOT NULL THEN 'used'
            WHEN d.state = 'denied' OR d.withdrawn_at IS NOT NULL THEN d.state
            WHEN statement_timestamp() >= coalesce(d.decided_at, a.requested_at) + a.lifetime THEN 'expired'
            WHEN r.role IS NOT NULL AND e.approvers IS NULL THEN 'expired'
            ELSE coalesce(d.state, 'pending') END AS state,
       a.subject, a.authentication_id, a.project_id AS project, a.operation_id AS operation,
       a.method, a.host, a.target, a.tool, encode(a.digest, 'hex') AS digest, a.requested_at,
       coalesce(d.decided_at, a.requested_at) + a.lifetime AS expires_at,
       d.decided_by, d.decided_at, d.reason, a.used_by, d.withdrawn_by, d.withdrawn_at, d.withdrawal_reason,
       CASE WHEN r.role IS NOT NULL THEN jsonb_build_object(
           'role', r.role, 'for', least(r.seconds, CASE WHEN d.state IS NULL THEN e.seconds END) || 's', 'reason', r.reason,
           'eligible_as', r.eligible_as, 'approvers', e.approvers) END AS role_request,
       (SELECT CASE WHEN k.state = 'revoked' THEN 'revoked'
                    WHEN k.expires_at <= statement_timestamp() THEN 'expired'
                    WHEN a.authentication_id <> 'api_credential:' || k.credential_id || ':' || k.version THEN 'rotated' END
        FROM ql3.api_credentials k WHERE k.credential_id = substring(a.authentication_id FROM '^api_credential:(.+):[0-9]+$') COLLATE "C"
        ORDER BY k.version DESC LIMIT 1) AS key_ended
-- Each join is a probe for one row, so that a page costs no more than the rows up to its end.
FROM ql3.approvals a
LEFT JOIN LATERAL (SELECT * FROM ql3.current_decisions d WHERE d.approval_id = a.approval_id LIMIT 1) d ON true
LEFT JOIN LATERAL (SELECT * FROM ql3.role_requests r WHERE r.approval_id = a.approval_id LIMIT 1) r ON true
LEFT JOIN LATERAL (
    SELECT * FROM ql3.current_eligibilities e
    WHERE r.role IS NOT NULL AND e.project_id = a.project_id AND e.subject = r.eligible_as AND e.role = r.role AND e.is_live LIMIT 1) e ON true
