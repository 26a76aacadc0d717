INSERT INTO ql3.api_credentials (
    credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint, not_before, expires_at)
SELECT credential_id, version + 1, 'revoked', subject_type, subject_id, secret_digest, pepper_fingerprint, not_before, expires_at
FROM ql3.api_credentials WHERE credential_id = $1
