SELECT count(*) > 0 AS has_schema,
       count(*) FILTER (WHERE c.relname = 'tollbook_migrations') > 0 AS has_history,
       count(*) FILTER (WHERE c.relname = 'declared_rights') > 0 AS declares_rights
FROM pg_namespace n
LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname IN ('tollbook_migrations', 'declared_rights')
WHERE n.nspname = 'ql3'
