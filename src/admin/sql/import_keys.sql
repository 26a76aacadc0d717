INSERT INTO ql3.api_credentials AS k (
    credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint, not_before, expires_at)
SELECT credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint, not_before, expires_at
FROM jsonb_populate_recordset(NULL::ql3.api_credentials, $1)
