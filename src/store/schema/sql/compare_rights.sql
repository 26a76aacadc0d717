-- A role that the login could become with SET ROLE counts as the login's own.
WITH reachable AS MATERIALIZED (
    SELECT oid FROM pg_roles WHERE pg_has_role(coalesce($1::name, session_user), oid, 'MEMBER')
), relations AS MATERIALIZED (
    SELECT r.oid AS role, c.oid, 'ql3.' || c.relname AS name, c.relkind, c.relowner
    FROM reachable r, pg_class c
    WHERE c.relnamespace = 'ql3'::regnamespace AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
), partly_granted AS MATERIALIZED (
    SELECT role, oid, name, privilege FROM relations, unnest('{SELECT,INSERT,UPDATE,REFERENCES}'::text[]) privilege
    WHERE has_any_column_privilege(role, oid, privilege) AND NOT has_table_privilege(role, oid, privilege)
), held (privilege, object) AS (
    SELECT privilege, 'ql3' FROM reachable, unnest('{USAGE,CREATE}'::text[]) privilege
    WHERE has_schema_privilege(oid, 'ql3', privilege)
    UNION
    SELECT 'OWN', name FROM relations WHERE relowner = role
    UNION
    SELECT privilege, name
    FROM relations, unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,REFERENCES,TRIGGER}'::text[]
        || CASE WHEN current_setting('server_version_num')::int >= 170000 THEN '{MAINTAIN}'::text[] END) privilege
    WHERE has_table_privilege(role, oid, privilege)
    UNION
    SELECT 'USAGE', name FROM relations WHERE CASE WHEN relkind = 'S' THEN has_sequence_privilege(role, oid, 'USAGE') END
    UNION
    SELECT g.privilege, g.name || '.' || a.attname
    FROM partly_granted g JOIN pg_attribute a ON a.attrelid = g.oid AND a.attnum > 0 AND NOT a.attisdropped
    WHERE has_column_privilege(g.role, g.oid, a.attnum, g.privilege)
    UNION
    SELECT 'EXECUTE', 'ql3.' || p.proname FROM reachable r, pg_proc p
    WHERE p.pronamespace = 'ql3'::regnamespace AND has_function_privilege(r.oid, p.oid, 'EXECUTE')
)
SELECT coalesce($1::name, session_user)::text AS login,
       ARRAY(SELECT privilege || ' ' || object FROM (TABLE held EXCEPT TABLE ql3.runtime_rights) d ORDER BY 1) AS extra,
       ARRAY(SELECT privilege || ' ' || object FROM (TABLE ql3.runtime_rights EXCEPT TABLE held) d ORDER BY 1) AS missing
