INSERT INTO ql3.api_credentials AS k (
    credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint, not_before, expires_at,
    project_id, role, addresses)
SELECT credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint, not_before, expires_at,
       project_id, role, addresses
FROM jsonb_populate_recordset(NULL::ql3.api_credentials, $1)
