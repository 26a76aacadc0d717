-- Overrides the server's defaults where they would break us. Only for a session that is ours alone.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_session_timeout = 0;
SET default_transaction_isolation = 'read committed';
-- A commit that the synchronous standby never got differs from a good one only by a warning.
SET client_min_messages = warning;
-- It is new in PostgreSQL 17.
SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) <> '0';
