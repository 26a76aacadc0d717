-- The statements that would make the grants what ql3.declared_rights says. The gate's role and PUBLIC lose
-- whatever is not declared, since a gate refuses to serve with more. Tollbook's other logins lose any further
-- way to write to its tables, by which they could forge the record. All else that an operator gave stays.
WITH relations AS (
    SELECT oid, relname, relacl, relname IN (SELECT name::name FROM ql3.watched_objects)
           OR oid IN (SELECT relation FROM ql3.audit_partitions()) AS is_ours
    FROM pg_class WHERE relnamespace = 'ql3'::regnamespace AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
), objects (object, target, column_list, acl, is_guarded) AS (
    SELECT 'ql3', 'SCHEMA ql3', '', nspacl, false FROM pg_namespace WHERE nspname = 'ql3'
    UNION ALL
    SELECT 'ql3.' || relname, 'TABLE ' || oid::regclass, '', relacl, is_ours FROM relations
    UNION ALL
    SELECT format('ql3.%s.%s', c.relname, a.attname), 'TABLE ' || c.oid::regclass, format(' (%I)', a.attname), a.attacl, is_ours
    FROM relations c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT 'ql3.' || proname, 'ROUTINE ' || oid::regprocedure, '', coalesce(proacl, acldefault('f', proowner)),
           prosecdef AND provolatile = 'v' AND proname IN (SELECT name::name FROM ql3.watched_objects)
    FROM pg_proc WHERE pronamespace = 'ql3'::regnamespace
), held (grantee, privilege, target, column_list, is_guarded) AS (
    SELECT coalesce(r.rolname::text, 'public') COLLATE "default", given.privilege_type, target, column_list, is_guarded
    FROM objects, aclexplode(acl) given LEFT JOIN pg_roles r ON r.oid = given.grantee
), declared AS (
    SELECT grantee, privilege, target, column_list, is_guarded FROM ql3.declared_rights JOIN objects USING (object)
), others AS MATERIALIZED (
    SELECT rolname::text COLLATE "default" FROM pg_roles, (SELECT DISTINCT grantee FROM held) holders
    WHERE CASE WHEN rolname::text = grantee COLLATE "C"
               THEN ql3.is_open_to(oid, '{tollbook_admin, tollbook_auditor, tollbook_archivist}') END
)
SELECT format('REVOKE %s%s ON %s FROM %I', privilege, column_list, target, grantee)
FROM (TABLE held EXCEPT TABLE declared) extra
WHERE grantee IN ('tollbook_runtime', 'public') OR (is_guarded AND privilege <> 'SELECT' AND grantee IN (TABLE others))
UNION ALL
SELECT format('GRANT %s%s ON %s TO %I', privilege, column_list, target, grantee)
FROM (TABLE declared EXCEPT TABLE held) missing
