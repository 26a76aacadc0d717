-- What the commands and the portal read of grants.

-- The latest version of each grant. A live one is neither revoked nor expired: it works now, or once its subject is enabled.
-- As a subquery, the latest version is an index probe for each row, however stale the statistics are. With `=`, the
-- planner would expect so few rows that it would probe for all of them and then sort, for one page.
CREATE VIEW ql3.current_grants AS
SELECT *, state = 'active' AND coalesce(expires_at > statement_timestamp(), true) AS is_live
FROM ql3.grant_versions g
WHERE version >= (
    SELECT max(same.version) FROM ql3.grant_versions same
    WHERE (same.project_id, same.grantee_type, same.grantee_id) = (g.project_id, g.grantee_type, g.grantee_id));

SELECT ql3.declare_rights('{runtime,admin,auditor}', 'SELECT', '{current_grants}');
