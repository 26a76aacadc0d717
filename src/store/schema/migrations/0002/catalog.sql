-- Drift is looked for in every table and function that a migration made, and a trigger is compared
-- by its whole definition.

-- `migrate` adds whatever each migration makes. An operator's own table in this schema is not listed.
CREATE TABLE ql3.watched_objects (name text PRIMARY KEY);
INSERT INTO ql3.watched_objects SELECT unnest('{
    identity_subjects, api_credentials, projects, project_role_bindings, security_audit_events,
    change_ledger, audit_seals, audit_retirements, audit_policy, tollbook_migrations, schema_capabilities,
    runtime_rights, expected_catalog, idempotency_keys, change_lock,
    look_up_facts, record_events, restamp, restamp_holders, catalog_drift, append_audit_seal, retire_audit,
    create_default_audit_partition, audit_partitions, begin_audit_maintenance, pause_audit, confirmed_audit_bound,
    advance_audit_partitions, promote_default_audit_partition, index_audit}'::text[]);
SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{watched_objects}');

-- Indexes that only add speed are not listed, and an ordinary partition adds nothing. Brackets are
-- dropped from definitions because a dump and restore can regroup them.
CREATE OR REPLACE FUNCTION ql3.describe_catalog() RETURNS TABLE (item text, definition text)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off SET jit = off
SET TimeZone = 'UTC' SET DateStyle = ISO SET IntervalStyle = postgres SET standard_conforming_strings = on
AS $$
    WITH tables AS (
        SELECT oid, relname::text FROM pg_class
        WHERE relnamespace = 'ql3'::regnamespace AND relname IN (SELECT name::name FROM ql3.watched_objects)
    ), with_partitions AS (
        SELECT oid FROM tables UNION SELECT inhrelid FROM pg_inherits WHERE inhparent IN (SELECT oid FROM tables)
    )
    SELECT format('column %s.%s', t.relname, a.attname),
           concat_ws(' ', format_type(a.atttypid, a.atttypmod), a.attnotnull, pg_get_expr(d.adbin, 0))
    FROM tables t
    JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    UNION ALL
    SELECT format('constraint %s on %s', c.conname, coalesce(t.relname, c.contypid::regtype::text)),
           replace(translate(pg_get_constraintdef(c.oid), '()', ''), ' NOT VALID', '')
    FROM pg_constraint c LEFT JOIN tables t ON t.oid = c.conrelid
    WHERE c.connamespace = 'ql3'::regnamespace AND c.contype IN ('c', 'f', 'p', 'u', 'x')
      AND (t.oid IS NOT NULL OR c.contypid <> 0)
    UNION ALL
    SELECT format('function %s', proname),
           md5(string_agg(concat(prosrc, prosecdef, provolatile, proisstrict, proconfig), '' ORDER BY prosrc COLLATE "C"))
    FROM pg_proc
    WHERE pronamespace = 'ql3'::regnamespace AND proname IN (SELECT name::name FROM ql3.watched_objects)
    GROUP BY proname
    UNION ALL
    -- A partition's copy of its parent's trigger counts only when it is enabled differently.
    SELECT format('trigger %s on %s', t.tgname, t.tgrelid::regclass),
           concat_ws(' ', t.tgenabled, translate(pg_get_triggerdef(t.oid), '()', ''))
    FROM pg_trigger t LEFT JOIN pg_trigger parent ON parent.oid = t.tgparentid
    WHERE NOT t.tgisinternal AND t.tgrelid IN (SELECT oid FROM with_partitions)
      AND t.tgenabled IS DISTINCT FROM parent.tgenabled
    UNION ALL
    SELECT format('rule %s on %s', rulename, ev_class::regclass), ''
    FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM with_partitions)
    UNION ALL
    -- The rows of a child table are read with its parent's, and fire none of its parent's triggers.
    SELECT format('child table %s', inhrelid::regclass), ''
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE inhparent IN (SELECT oid FROM tables) AND NOT c.relispartition
    UNION ALL
    SELECT format('unlogged, foreign or row-secured table %s', relname), ''
    FROM pg_class
    WHERE oid IN (SELECT oid FROM with_partitions) AND (relpersistence <> 'p' OR relkind NOT IN ('r', 'p') OR relrowsecurity)
$$;
