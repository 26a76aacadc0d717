-- Making the audit's partitions. Migration 1's partitions.sql explains the steps.
--
-- pg_dump takes its snapshot first, and then locks and reads each table by name. If the name has passed
-- to a new table in between, the dump silently lacks the old one's rows. So no name is ever used twice:
-- the default partition is named for the time at which it starts, and keeps that name when it gets bounds.

CREATE FUNCTION ql3.audit_partition_name(side text, bound timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC'
AS $$
    SELECT format('security_audit_events_%s_%s', side, regexp_replace(to_char(bound, 'YYYYMMDD_HH24MISS_US'), '(_0{6})+$', ''))
$$;

CREATE FUNCTION ql3.default_audit_partition() RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT nullif(partdefid, 0)::regclass FROM pg_partitioned_table WHERE partrelid = 'ql3.security_audit_events'::regclass
$$;

-- Makes an empty table that can be attached as a partition.
CREATE FUNCTION ql3.create_audit_table(starts timestamptz) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_table text := format('ql3.%I', ql3.audit_partition_name('from', starts));
    grantee text;
BEGIN
    -- VACUUM is what fills in the search indexes.
    EXECUTE format(
        'CREATE TABLE %s (LIKE ql3.security_audit_events INCLUDING ALL EXCLUDING COMMENTS EXCLUDING STATISTICS) '
        'WITH (autovacuum_vacuum_insert_threshold = 100000, autovacuum_vacuum_insert_scale_factor = 0.01)', new_table);

    -- ALTER DEFAULT PRIVILEGES may have given rights on it, and a gate that can use any of them turns
    -- unready. A role that no gate can become, such as a backup's, keeps what it got.
    EXECUTE format('REVOKE ALL ON %s FROM PUBLIC, tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist', new_table);
    FOR grantee IN
        SELECT DISTINCT given.grantee::regrole::text
        FROM pg_class c, aclexplode(c.relacl) given, pg_roles login
        WHERE c.oid = new_table::regclass AND pg_has_role(login.oid, given.grantee, 'MEMBER')
          AND pg_has_role(login.oid, 'tollbook_runtime', 'MEMBER') AND NOT pg_has_role(login.oid, c.relowner, 'MEMBER')
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', new_table, grantee);
    END LOOP;
    RETURN new_table::regclass;
END
$$;
DROP FUNCTION ql3.create_default_audit_partition;

-- Takes the exclusive locks that DDL needs. Inserts queue behind a request for one, so each
-- request is given up after a tenth of a second and made again a little later.
CREATE OR REPLACE FUNCTION ql3.pause_audit(partitions regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables text := array_to_string(
        ARRAY['ONLY ql3.security_audit_events', ql3.default_audit_partition()::text] || partitions::text[], ', ');
BEGIN
    -- Autovacuum yields only to someone who has waited a second, which is harmless in this mode.
    EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', tables);
    SET LOCAL lock_timeout = '100ms';
    FOR attempt IN 1..60 LOOP
        BEGIN
            EXECUTE format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', tables);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.9);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = 'another session has been using the audit for a minute',
        HINT = 'Run this again when that backup or query has ended';
END
$$;

-- Takes one step toward having partitions for the next four weeks, and says which. NULL: none is left.
CREATE OR REPLACE FUNCTION ql3.advance_audit_partitions() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET DateStyle = ISO
AS $$
DECLARE
    default_partition regclass;
    covered_until timestamptz;
    validated boolean;
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    SELECT max(ends) INTO covered_until FROM ql3.audit_partitions();
    IF covered_until >= clock_timestamp() + interval '4 weeks' THEN
        RETURN NULL;
    END IF;

    default_partition := ql3.default_audit_partition();
    SELECT convalidated INTO validated FROM pg_constraint WHERE conrelid = default_partition AND conname = 'within_confirmed_bounds';
    IF NOT FOUND AND pg_relation_size(default_partition) > pg_size_bytes('1 MB') THEN
        PERFORM ql3.pause_audit('{}');
        EXECUTE format(
            'ALTER TABLE %s ADD CONSTRAINT within_confirmed_bounds CHECK (occurred_at >= ql3.confirmed_audit_bound(''start'') '
            'AND occurred_at < ql3.confirmed_audit_bound(''end'')) NOT VALID', default_partition);
        RETURN 'Found rows that arrived while there was no partition for them';
    ELSIF NOT validated THEN
        EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT within_confirmed_bounds', default_partition);
        RETURN 'Prepared those rows to become a partition';
    END IF;
    RETURN format('Made the partition %s', ql3.promote_default_audit_partition(covered_until));
END
$$;

-- Inserts wait while this runs, and the table may have no statistics. So each query reads one end of
-- the primary key, and the planner is left no other way.
CREATE OR REPLACE FUNCTION ql3.promote_default_audit_partition(starts timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_indexscan = on SET enable_tidscan = on
SET max_parallel_workers_per_gather = 0 SET constraint_exclusion = off SET jit = off
AS $$
DECLARE
    promoted regclass := ql3.default_audit_partition();
    earliest timestamptz := coalesce(starts, '-infinity');
    ends timestamptz := date_trunc('week', starts) + interval '1 week';
    places tid[];
    strays ql3.security_audit_events[];
BEGIN
    PERFORM ql3.pause_audit('{}');
    -- A partition that may hold many weeks ends with its newest row, so that retention can rewrite it at once.
    IF earliest < date_trunc('week', clock_timestamp()) THEN
        EXECUTE format('SELECT occurred_at FROM %s WHERE occurred_at < $1 ORDER BY occurred_at DESC LIMIT 1', promoted)
        INTO ends USING clock_timestamp() + interval '1 day';
        ends := greatest(ends, ql3.audit_time()) + interval '1 microsecond';
    END IF;

    -- Rows outside the bounds were written under a wrong clock, or by hand. They move on to the new default.
    EXECUTE format(
        'SELECT ARRAY(SELECT ctid FROM %1$s WHERE occurred_at < $1 ORDER BY occurred_at LIMIT 5001) '
        '|| ARRAY(SELECT ctid FROM %1$s WHERE occurred_at >= $2 ORDER BY occurred_at LIMIT 5001)', promoted)
    INTO places USING earliest, ends;
    IF cardinality(places) > 5000 THEN
        RAISE 'the default partition holds over 5000 rows dated before % or after %', earliest, ends
            USING HINT = 'Check the server''s clock. The schema''s owner must move those rows out of it';
    END IF;
    EXECUTE format(
        'WITH gone AS (DELETE FROM %s WHERE ctid = ANY ($1) RETURNING *) '
        'SELECT ARRAY(SELECT ROW(gone.*)::ql3.security_audit_events FROM gone)', promoted)
    INTO strays USING places;

    EXECUTE format('ALTER TABLE ql3.security_audit_events DETACH PARTITION %s', promoted);
    -- Migration 1's name would mislead from here on. A dump that has just listed it fails, and says so.
    IF promoted = to_regclass('ql3.security_audit_events_default') THEN
        EXECUTE format('ALTER TABLE %s RENAME TO %I', promoted, ql3.audit_partition_name('before', ends));
    END IF;
    PERFORM set_config('tollbook.confirmed_start', earliest::text, true), set_config('tollbook.confirmed_end', ends::text, true);
    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION %s FOR VALUES FROM (%s) TO (%L)',
        promoted, coalesce(quote_literal(starts), 'MINVALUE'), ends);
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS within_confirmed_bounds', promoted);

    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION %s DEFAULT', ql3.create_audit_table(ends));
    INSERT INTO ql3.security_audit_events SELECT * FROM unnest(strays);
    RETURN (SELECT relname FROM pg_class WHERE oid = promoted);
END
$$;
