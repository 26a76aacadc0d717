-- Requests wait while each is checked, so only a few are taken, and those in use come first.
SELECT rolname::text FROM pg_roles
WHERE rolcanlogin AND NOT rolsuper AND rolname <> current_user
  AND pg_has_role(oid, to_regrole('tollbook_runtime'), 'MEMBER')
ORDER BY oid IN (SELECT usesysid FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL) DESC,
         oid DESC
LIMIT 5
