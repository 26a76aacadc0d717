SELECT current_setting('server_version_num')::int AS server_version,
       current_setting('synchronous_commit') AS synchronous_commit,
       current_setting('fsync') AS fsync,
       EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE n.nspname = 'ql3' AND c.relname = 'tollbook_migrations') AS is_migrated
