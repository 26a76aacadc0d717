-- Each version of a key that had a working secret, newest first, and when it can have been used.
-- The hour is for requests that were in flight while the next version was being committed.
SELECT 'api_credential:' || credential_id || ':' || version AS authentication_id,
       created_at AS since, least(replaced_at + interval '1 hour', statement_timestamp()) AS until
FROM (SELECT credential_id, version, state, created_at, lead(created_at) OVER (ORDER BY version) AS replaced_at
      FROM ql3.api_credentials WHERE credential_id = $1) versions
WHERE state = 'active'
ORDER BY version DESC
