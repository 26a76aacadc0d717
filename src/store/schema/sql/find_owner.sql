-- Who ran the first migration, and whether this session has that role's rights. No row: nobody has yet.
SELECT pg_get_userbyid(c.relowner)::text AS name, pg_has_role(c.relowner, 'USAGE') AS is_ours
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = 'ql3' AND c.relname = 'tollbook_migrations'
