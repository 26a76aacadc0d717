-- Making and retiring the audit's partitions.
--
-- The partitions cover one unbroken stretch of time, and the default partition takes whatever
-- comes after it, so inserts never depend on maintenance. A new partition is always the default
-- one, given bounds and a name and replaced by an empty one: rows stay where they are.
--
-- The archivist calls each step as a statement of its own. It is done whole or not at all, and a
-- client that hangs holds no lock.

CREATE FUNCTION ql3.create_default_audit_partition() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    -- VACUUM is what fills in the search indexes.
    CREATE TABLE ql3.security_audit_events_default PARTITION OF ql3.security_audit_events DEFAULT
    WITH (autovacuum_vacuum_insert_threshold = 100000, autovacuum_vacuum_insert_scale_factor = 0.01);
    REVOKE ALL ON ql3.security_audit_events_default
    FROM PUBLIC, tollbook_runtime, tollbook_admin, tollbook_auditor, tollbook_archivist;
$$;
SELECT ql3.create_default_audit_partition();

-- The default partition has neither bound.
CREATE FUNCTION ql3.audit_partitions() RETURNS TABLE (relation regclass, starts timestamptz, ends timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = ISO
AS $$
    SELECT c.oid::regclass, substring(bounds FROM 'FROM \(''(.*?)''\)')::timestamptz, substring(bounds FROM 'TO \(''(.*?)''\)')::timestamptz
    FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid, pg_get_expr(c.relpartbound, 0) bounds
    WHERE i.inhparent = 'ql3.security_audit_events'::regclass
$$;

-- Keeps other maintenance out until the transaction ends. Inserts are not affected.
CREATE FUNCTION ql3.begin_audit_maintenance() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- What is checked after waiting for a lock must include what was committed meanwhile.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'maintenance needs the isolation level read committed'
            USING HINT = format('ALTER ROLE %I SET default_transaction_isolation = ''read committed''', session_user);
    END IF;
    SET LOCAL lock_timeout = '1min';
    LOCK TABLE ONLY ql3.security_audit_events IN SHARE UPDATE EXCLUSIVE MODE;
END
$$;

-- Takes the exclusive locks that DDL needs. Inserts queue behind a request for one, so each
-- request is given up after a tenth of a second and made again a little later.
CREATE FUNCTION ql3.pause_audit(partitions regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tables text := array_to_string(
        ARRAY['ONLY ql3.security_audit_events', 'ql3.security_audit_events_default'] || partitions::text[], ', ');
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

-- ATTACH PARTITION reads the whole table while inserts wait, unless a validated CHECK implies the
-- bounds. A CHECK with real bounds would refuse inserts if maintenance died before dropping it. So
-- the CHECK compares with this function, which gives NULL, and passes, everywhere but in the one
-- transaction that has just confirmed the bounds from the primary key, with inserts paused.
-- It is IMMUTABLE because only then does ATTACH work out its value.
CREATE FUNCTION ql3.confirmed_audit_bound(side text) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN nullif(current_setting('tollbook.confirmed_' || side, true), '');
END
$$;

-- Takes one step toward having partitions for the next four weeks, and says which. NULL: none is left.
CREATE FUNCTION ql3.advance_audit_partitions() RETURNS text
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

    default_partition := to_regclass('ql3.security_audit_events_default');
    SELECT convalidated INTO validated FROM pg_constraint WHERE conrelid = default_partition AND conname = 'within_confirmed_bounds';
    IF NOT FOUND AND pg_relation_size(default_partition) > pg_size_bytes('1 MB') THEN
        PERFORM ql3.pause_audit('{}');
        ALTER TABLE ql3.security_audit_events_default ADD CONSTRAINT within_confirmed_bounds CHECK (
            occurred_at >= ql3.confirmed_audit_bound('start') AND occurred_at < ql3.confirmed_audit_bound('end')) NOT VALID;
        RETURN 'Found rows that arrived while there was no partition for them';
    ELSIF NOT validated THEN
        ALTER TABLE ql3.security_audit_events_default VALIDATE CONSTRAINT within_confirmed_bounds;
        RETURN 'Prepared those rows to become a partition';
    END IF;
    RETURN format('Made the partition %s', ql3.promote_default_audit_partition(covered_until));
END
$$;

CREATE FUNCTION ql3.promote_default_audit_partition(starts timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET constraint_exclusion = off SET jit = off
AS $$
DECLARE
    earliest timestamptz := coalesce(starts, '-infinity');
    ends timestamptz;
    new_name text;
    renaming text;
    strays ql3.security_audit_events[];
BEGIN
    PERFORM ql3.pause_audit('{}');
    -- A partition that may hold many weeks is closed at once, so that it is not being written to
    -- while retention deletes from it.
    ends := CASE WHEN earliest < clock_timestamp() THEN date_trunc('minute', clock_timestamp()) + interval '2 minutes'
                 ELSE date_trunc('week', starts) + interval '1 week' END;
    new_name := 'security_audit_events_until_' || to_char(ends, 'YYYYMMDD_HH24MI');

    -- Rows outside the bounds were written under a wrong clock, or by hand. They move on to the new default.
    strays := ARRAY(
        SELECT ROW(e.*)::ql3.security_audit_events FROM ql3.security_audit_events_default e
        WHERE occurred_at < earliest OR occurred_at >= ends LIMIT 5001);
    IF cardinality(strays) > 5000 THEN
        RAISE 'the default partition holds over 5000 rows dated before % or after %', earliest, ends
            USING HINT = 'Check the server''s clock. The schema''s owner must move those rows out of it';
    END IF;
    DELETE FROM ql3.security_audit_events_default WHERE occurred_at < earliest OR occurred_at >= ends;

    FOR renaming IN
        SELECT format('ALTER INDEX %s RENAME TO %I', x.indexrelid::regclass, replace(parent.relname, 'security_audit_events', new_name))
        FROM pg_index x JOIN pg_inherits i ON i.inhrelid = x.indexrelid JOIN pg_class parent ON parent.oid = i.inhparent
        WHERE x.indrelid = to_regclass('ql3.security_audit_events_default') AND parent.relname ^@ 'security_audit_events'
    LOOP
        EXECUTE renaming;
    END LOOP;
    ALTER TABLE ql3.security_audit_events DETACH PARTITION ql3.security_audit_events_default;
    EXECUTE format('ALTER TABLE ql3.security_audit_events_default RENAME TO %I', new_name);
    PERFORM set_config('tollbook.confirmed_start', earliest::text, true), set_config('tollbook.confirmed_end', ends::text, true);
    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION ql3.%I FOR VALUES FROM (%s) TO (%L)',
        new_name, coalesce(quote_literal(starts), 'MINVALUE'), ends);
    EXECUTE format('ALTER TABLE ql3.%I DROP CONSTRAINT IF EXISTS within_confirmed_bounds', new_name);

    PERFORM ql3.create_default_audit_partition();
    INSERT INTO ql3.security_audit_events SELECT * FROM unnest(strays);
    RETURN new_name;
END
$$;

-- Brings the search indexes and the planner's statistics up to date where autovacuum has not.
CREATE FUNCTION ql3.index_audit() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    part record;
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    FOR part IN
        SELECT relation, pages, pages > c.relpages + 32 AS has_grown
        FROM ql3.audit_partitions() JOIN pg_class c ON c.oid = relation,
             LATERAL (SELECT pg_relation_size(relation) / current_setting('block_size')::int AS pages) size
        WHERE pages > c.relpages + 32 OR ends > clock_timestamp() - interval '1 week'
    LOOP
        -- Not the range that is still being filled: each INSERT there would have to rewrite its entry.
        PERFORM brin_summarize_range(x.indexrelid, first_page)
        FROM pg_index x JOIN pg_class c ON c.oid = x.indexrelid JOIN pg_am am ON am.oid = c.relam,
             generate_series(0, part.pages - 33, 8) first_page
        WHERE x.indrelid = part.relation AND am.amname = 'brin';
        IF part.has_grown THEN
            EXECUTE format('ANALYZE %s', part.relation);
        END IF;
    END LOOP;
END
$$;

-- Removes the rows of the oldest seals, which the caller has archived. False: that was done already.
CREATE FUNCTION ql3.retire_audit(first_seal bigint, last_seal bigint, archive text, archived_rows bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    minimum_days integer := (SELECT minimum_retention_days FROM ql3.audit_policy);
    kept_since timestamptz := clock_timestamp() - minimum_days * interval '24 hours';
    cutoff timestamptz := (SELECT covers_until FROM ql3.audit_seals WHERE number = last_seal);
    present bigint;
    part record;
    spent regclass[] := '{}';
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    IF (cutoff <= kept_since) IS NOT TRUE THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('only rows that are sealed and over %s days old can be retired', minimum_days);
    END IF;
    IF first_seal IS DISTINCT FROM (SELECT coalesce(max(r.last_seal), 0) + 1 FROM ql3.audit_retirements r) THEN
        RETURN false;
    END IF;
    SELECT count(*) INTO present FROM ql3.security_audit_events WHERE occurred_at < cutoff;
    IF present IS DISTINCT FROM archived_rows THEN
        RAISE 'the audit has % rows from before %, and the archive %', present, cutoff, archived_rows
            USING HINT = 'Run `tollbook audit verify`';
    END IF;
    INSERT INTO ql3.audit_retirements VALUES (first_seal, last_seal, archive);

    FOR part IN SELECT * FROM ql3.audit_partitions() WHERE starts < cutoff OR starts IS NULL LOOP
        IF part.ends <= kept_since AND NOT EXISTS (
            SELECT FROM ql3.security_audit_events WHERE occurred_at >= cutoff AND occurred_at < part.ends)
        THEN
            spent := spent || part.relation;
        ELSE
            EXECUTE format('DELETE FROM %s WHERE occurred_at < $1', part.relation) USING cutoff;
        END IF;
    END LOOP;
    IF spent <> '{}' THEN
        PERFORM ql3.pause_audit(spent);
        EXECUTE format('DROP TABLE %s', array_to_string(spent, ', '));
    END IF;
    RETURN true;
END
$$;

REVOKE ALL ON FUNCTION
    ql3.create_default_audit_partition, ql3.audit_partitions, ql3.begin_audit_maintenance, ql3.pause_audit,
    ql3.advance_audit_partitions, ql3.promote_default_audit_partition, ql3.index_audit, ql3.retire_audit
FROM PUBLIC;
GRANT EXECUTE ON FUNCTION ql3.audit_partitions, ql3.advance_audit_partitions, ql3.index_audit, ql3.retire_audit
    TO tollbook_archivist;
-- A CHECK runs with the rights of whoever inserts, and the planner works it out for whoever reads.
GRANT EXECUTE ON FUNCTION ql3.confirmed_audit_bound TO PUBLIC;
INSERT INTO ql3.runtime_rights VALUES ('EXECUTE', 'ql3.confirmed_audit_bound');
