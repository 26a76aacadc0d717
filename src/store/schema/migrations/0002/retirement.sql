-- Retiring the audit's rows, and giving their space back.

-- The newest row that a retirement removed, if it removed any. An export that has reached this row
-- has missed nothing. For earlier retirements it is not known, so their span's end stands in.
ALTER TABLE ql3.audit_retirements ADD last_occurred_at timestamptz, ADD last_event_id uuid;
UPDATE ql3.audit_retirements
SET last_occurred_at = covers_until - interval '1 microsecond', last_event_id = 'ffffffff-ffff-ffff-ffff-ffffffffffff'
FROM ql3.audit_seals WHERE number = last_seal;

-- Spans that do not match their seal, and that may be archived as they are. Only the schema's owner can
-- add one. Other logins can add audit rows, so the sealed row that says the same is not enough by itself.
CREATE TABLE ql3.audit_acknowledgements (
    seal            bigint,
    -- Of the rows that were found.
    rows_hash       text CHECK (rows_hash ~ '^[0-9a-f]{64}$'),
    row_count       bigint NOT NULL,
    -- The audit row.
    occurred_at     timestamptz NOT NULL,
    event_id        uuid NOT NULL,
    acknowledged_by text NOT NULL,
    reference       text NOT NULL,
    PRIMARY KEY (seal, rows_hash)
);
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{audit_acknowledgements}');

-- Removes the rows of the oldest seals, which the caller has archived. False: that was done already.
-- Rows that were put into a span after it was retired are in no archive, so they stay for `verify` to find.
CREATE OR REPLACE FUNCTION ql3.retire_audit(first_seal bigint, last_seal bigint, archive text, archived_rows bigint)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
AS $$
DECLARE
    minimum_days integer := (SELECT minimum_retention_days FROM ql3.audit_policy);
    kept_since timestamptz := clock_timestamp() - minimum_days * interval '24 hours';
    since timestamptz := (SELECT coalesce(covers_from, '-infinity') FROM ql3.audit_seals WHERE number = first_seal);
    cutoff timestamptz := (SELECT covers_until FROM ql3.audit_seals WHERE number = last_seal);
    present bigint;
    newest record;
    part record;
    has_other_rows boolean;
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
    SELECT count(*) INTO present FROM ql3.security_audit_events WHERE occurred_at >= since AND occurred_at < cutoff;
    IF present IS DISTINCT FROM archived_rows THEN
        RAISE 'the audit has % rows from % until %, and the archive %', present, since, cutoff, archived_rows
            USING HINT = 'Run `tollbook audit verify`';
    END IF;
    SELECT occurred_at, event_id INTO newest FROM ql3.security_audit_events
    WHERE occurred_at >= since AND occurred_at < cutoff ORDER BY occurred_at DESC, event_id DESC LIMIT 1;
    INSERT INTO ql3.audit_retirements (first_seal, last_seal, archive, last_occurred_at, last_event_id)
    VALUES (first_seal, last_seal, archive, newest.occurred_at, newest.event_id);

    FOR part IN SELECT * FROM ql3.audit_partitions() WHERE starts < cutoff OR starts IS NULL LOOP
        EXECUTE format('SELECT max(occurred_at) >= $2 OR min(occurred_at) < $1 FROM %s', part.relation)
        INTO has_other_rows USING since, cutoff;
        IF part.ends <= kept_since AND has_other_rows IS NOT TRUE THEN
            spent := spent || part.relation;
        ELSE
            EXECUTE format('DELETE FROM %s WHERE occurred_at >= $1 AND occurred_at < $2', part.relation) USING since, cutoff;
        END IF;
    END LOOP;
    IF spent <> '{}' THEN
        PERFORM ql3.pause_audit(spent);
        EXECUTE format('DROP TABLE %s', array_to_string(spent, ', '));
    END IF;
    RETURN true;
END
$$;

-- Rows that are deleted from the front of a partition of many weeks free no disk. Once they are a
-- quarter of it, this copies the rest to a new partition and drops the old one. It returns the bytes
-- freed, or NULL if there was nothing to do. Inserts wait only while the two are swapped.
CREATE FUNCTION ql3.compact_audit() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET DateStyle = ISO
AS $$
DECLARE
    cutoff timestamptz;
    old record;
    deleted bigint;
    kept bigint;
    oldest timestamptz;
    new_table regclass;
BEGIN
    PERFORM ql3.begin_audit_maintenance();
    SELECT covers_until INTO cutoff FROM ql3.audit_seals WHERE number = (SELECT max(last_seal) FROM ql3.audit_retirements);
    -- Below the floor, no insert can be meant for it.
    SELECT *, pg_total_relation_size(relation) AS bytes INTO old FROM ql3.audit_partitions()
    WHERE coalesce(starts, '-infinity') < cutoff AND cutoff < ends AND ends <= (SELECT moment FROM ql3.audit_floor)
      AND pg_relation_size(relation) > pg_size_bytes('1 MB');
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    EXECUTE format('LOCK TABLE %s IN SHARE MODE', old.relation);
    SELECT coalesce(sum(row_count), 0) INTO deleted FROM ql3.audit_seals
    WHERE covers_until > coalesce(old.starts, '-infinity') AND covers_until <= cutoff;
    EXECUTE format('SELECT count(*) FROM (SELECT FROM %s LIMIT $1) few', old.relation) INTO kept USING 3 * deleted + 1;
    EXECUTE format('SELECT min(occurred_at) FROM %s', old.relation) INTO oldest;
    IF kept > 3 * deleted OR oldest < cutoff THEN
        RETURN NULL;
    END IF;

    new_table := ql3.create_audit_table(cutoff);
    -- Spares ATTACH a reading of the table while inserts wait.
    EXECUTE format('ALTER TABLE %s ADD CONSTRAINT within_bounds CHECK (occurred_at >= %L AND occurred_at < %L)',
        new_table, cutoff, old.ends);
    EXECUTE format('INSERT INTO %s SELECT * FROM %s ORDER BY occurred_at, event_id', new_table, old.relation);

    PERFORM ql3.pause_audit(ARRAY[old.relation]);
    EXECUTE format('DROP TABLE %s', old.relation);
    EXECUTE format('ALTER TABLE ql3.security_audit_events ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%L)',
        new_table, cutoff, old.ends);
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT within_bounds', new_table);
    RETURN greatest(old.bytes - pg_total_relation_size(new_table), 0);
END
$$;
SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{compact_audit}');
