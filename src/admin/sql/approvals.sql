SELECT a.approval_id AS id,
       CASE WHEN a.used_by IS NOT NULL THEN 'used'
            WHEN d.state = 'denied' OR d.withdrawn_at IS NOT NULL THEN d.state
            WHEN clock_timestamp() >= coalesce(d.decided_at, a.requested_at) + a.lifetime THEN 'expired'
            ELSE coalesce(d.state, 'pending') END AS state,
       a.subject, a.authentication_id, a.project_id AS project, a.operation_id AS operation,
       a.method, a.host, a.target, a.tool, encode(a.digest, 'hex') AS digest, a.requested_at,
       coalesce(d.decided_at, a.requested_at) + a.lifetime AS expires_at,
       d.decided_by, d.decided_at, d.reason, a.used_by, d.withdrawn_by, d.withdrawn_at, d.withdrawal_reason
FROM ql3.approvals a LEFT JOIN ql3.current_decisions d USING (approval_id)
