-- What `serve` checks itself against. It lives here, not in the binary, so that an older `serve`
-- can judge a newer schema.

CREATE TABLE ql3.runtime_rights (privilege text, object text, PRIMARY KEY (privilege, object));
INSERT INTO ql3.runtime_rights
SELECT 'USAGE', 'ql3'
UNION ALL SELECT 'SELECT', 'ql3.' || unnest(ARRAY[
    'identity_subjects', 'api_credentials', 'projects', 'project_role_bindings',
    'tollbook_migrations', 'schema_capabilities', 'runtime_rights', 'expected_catalog'])
UNION ALL SELECT 'INSERT', 'ql3.security_audit_events.' || unnest(ARRAY[
    'event_id', 'request_id', 'operation_id', 'project_id', 'subject_type', 'subject_id', 'authentication_id',
    'outcome', 'reasons', 'project_version', 'binding_version', 'enforced'])
UNION ALL SELECT 'EXECUTE', 'ql3.' || unnest(ARRAY['look_up_facts', 'record_events', 'describe_catalog', 'catalog_drift']);

-- `describe_catalog()` as the last migration left it.
CREATE TABLE ql3.expected_catalog (item text PRIMARY KEY, definition text NOT NULL);

-- Whatever could change a decision or lose its record. Indexes that only add speed are not listed,
-- and an ordinary partition adds nothing. Brackets are dropped from definitions because a dump and
-- restore can regroup them.
CREATE FUNCTION ql3.describe_catalog() RETURNS TABLE (item text, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog SET quote_all_identifiers = off
AS $$
    WITH tables AS (
        SELECT oid, relname::text FROM pg_class
        WHERE relnamespace = 'ql3'::regnamespace AND relname IN (
            'identity_subjects', 'api_credentials', 'projects', 'project_role_bindings', 'security_audit_events')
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
           translate(pg_get_constraintdef(c.oid), '()', '')
    FROM pg_constraint c LEFT JOIN tables t ON t.oid = c.conrelid
    WHERE c.connamespace = 'ql3'::regnamespace AND c.contype IN ('c', 'f', 'p', 'u', 'x')
      AND (t.oid IS NOT NULL OR c.contypid <> 0)
    UNION ALL
    SELECT format('function %s', proname), md5(string_agg(concat(prosrc, prosecdef, proconfig), '' ORDER BY prosrc))
    FROM pg_proc WHERE pronamespace = 'ql3'::regnamespace
      AND proname IN ('look_up_facts', 'record_events', 'restamp', 'restamp_holders')
    GROUP BY proname
    UNION ALL
    SELECT format('trigger %s on %s', tgname, tgrelid::regclass), tgenabled::text
    FROM pg_trigger WHERE NOT tgisinternal AND tgrelid IN (SELECT oid FROM with_partitions)
    UNION ALL
    SELECT format('rule %s on %s', rulename, ev_class::regclass), ''
    FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM with_partitions)
    UNION ALL
    SELECT format('unlogged, foreign or row-secured table %s', relname), ''
    FROM pg_class
    WHERE oid IN (SELECT oid FROM with_partitions) AND (relpersistence <> 'p' OR relkind NOT IN ('r', 'p') OR relrowsecurity)
$$;

CREATE FUNCTION ql3.catalog_drift() RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog
AS $$
    SELECT item || CASE WHEN found.definition IS NULL THEN ' is missing'
                        WHEN expected.definition IS NULL THEN ' was added' ELSE ' was changed' END
    FROM ql3.expected_catalog expected FULL JOIN ql3.describe_catalog() found USING (item)
    WHERE expected.definition IS DISTINCT FROM found.definition
    ORDER BY 1 LIMIT 10
$$;

REVOKE ALL ON FUNCTION ql3.describe_catalog, ql3.catalog_drift FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ql3.describe_catalog, ql3.catalog_drift TO tollbook_runtime, tollbook_admin;
GRANT SELECT ON ql3.runtime_rights, ql3.expected_catalog TO tollbook_runtime, tollbook_admin;
