INSERT INTO ql3.api_credentials (
    credential_id, version, state, subject_type, subject_id, secret_digest, pepper_fingerprint, expires_at)
SELECT unnest($1::text[]), 1, 'active', 'api_app', unnest($2::text[]), unnest($3::text[]), $4::text, now() + interval '90 days'
