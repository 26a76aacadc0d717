SELECT count(*) > 0 AS has_schema, count(c.oid) > 0 AS has_history
FROM pg_namespace n
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'tollbook_migrations'
WHERE n.nspname = 'ql3'
