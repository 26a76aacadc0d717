-- How many keys, neither revoked nor expired, each pepper made.
SELECT pepper_fingerprint::text, count(*)
FROM (SELECT DISTINCT ON (credential_id) pepper_fingerprint, state, expires_at
      FROM ql3.api_credentials ORDER BY credential_id, version DESC) latest
WHERE state = 'active' AND coalesce(expires_at > statement_timestamp(), true)
GROUP BY 1 ORDER BY 1
