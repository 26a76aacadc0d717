SET LOCAL search_path = pg_catalog;
SET LOCAL lock_timeout = '5min';
SELECT pg_advisory_xact_lock(hashtextextended('tollbook migrate', 0));
-- A lock that requests would queue behind is taken through ql3.pause_requests, which waits far less.
SET LOCAL lock_timeout = '5s';
