-- The statements that would make the grants what ql3.declared_rights says. Only the gate's role and
-- PUBLIC lose what is not declared, since a gate refuses to serve with more. What an operator gave
-- to any other role stays.
WITH objects (object, target, column_list, acl) AS (
    SELECT 'ql3', 'SCHEMA ql3', '', nspacl FROM pg_namespace WHERE nspname = 'ql3'
    UNION ALL
    SELECT 'ql3.' || relname, 'TABLE ' || oid::regclass, '', relacl
    FROM pg_class WHERE relnamespace = 'ql3'::regnamespace AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
    UNION ALL
    SELECT format('ql3.%s.%s', c.relname, a.attname), 'TABLE ' || c.oid::regclass, format(' (%I)', a.attname), a.attacl
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE c.relnamespace = 'ql3'::regnamespace AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    UNION ALL
    SELECT 'ql3.' || proname, 'ROUTINE ' || oid::regprocedure, '', coalesce(proacl, acldefault('f', proowner))
    FROM pg_proc WHERE pronamespace = 'ql3'::regnamespace
), held (grantee, privilege, target, column_list) AS (
    SELECT coalesce(r.rolname::text, 'public') COLLATE "default", given.privilege_type, target, column_list
    FROM objects, aclexplode(acl) given LEFT JOIN pg_roles r ON r.oid = given.grantee
), declared AS (
    SELECT grantee, privilege, target, column_list FROM ql3.declared_rights JOIN objects USING (object)
)
SELECT format('REVOKE %s%s ON %s FROM %I', privilege, column_list, target, grantee)
FROM (TABLE held EXCEPT TABLE declared) extra WHERE grantee IN ('tollbook_runtime', 'public')
UNION ALL
SELECT format('GRANT %s%s ON %s TO %I', privilege, column_list, target, grantee)
FROM (TABLE declared EXCEPT TABLE held) missing
