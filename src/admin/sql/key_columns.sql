k.credential_id, k.subject_type || ':' || k.subject_id AS subject, k.version, k.not_before, k.expires_at,
k.pepper_fingerprint, k.project_id, k.role, coalesce(k.addresses, '{}') AS "from",
CASE WHEN k.grace_until > statement_timestamp() THEN k.grace_until END AS grace_until,
(SELECT coalesce(l.on_behalf_of, l.actor) FROM ql3.change_ledger l
 WHERE l.credential_id = k.credential_id AND l.action <> 'key.revoke' ORDER BY l.change_id DESC LIMIT 1) AS issued_by,
CASE WHEN k.state = 'revoked' THEN 'revoked'
     WHEN k.expires_at <= statement_timestamp() THEN 'expired'
     WHEN ql3.is_shut_out(k.subject_type, k.subject_id) THEN 'subject_disabled'
     WHEN k.not_before > statement_timestamp() THEN 'not_yet_valid'
     ELSE 'active'
END AS status
