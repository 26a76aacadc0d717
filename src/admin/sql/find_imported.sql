-- The ids that are taken, and whether any version is what the file says.
SELECT asked.credential_id, stored.is_the_same
FROM jsonb_populate_recordset(NULL::ql3.api_credentials, $1) asked,
LATERAL (
    SELECT bool_or((k.secret_digest, k.subject_type, k.subject_id, k.state, k.pepper_fingerprint, k.expires_at,
                    k.project_id, k.role, k.addresses)
        IS NOT DISTINCT FROM (asked.secret_digest, asked.subject_type, asked.subject_id, asked.state,
                              asked.pepper_fingerprint, asked.expires_at, asked.project_id, asked.role,
                              asked.addresses)) AS is_the_same
    FROM ql3.api_credentials k WHERE k.credential_id = asked.credential_id
) stored
WHERE stored.is_the_same IS NOT NULL
