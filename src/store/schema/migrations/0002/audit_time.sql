-- The time that dates the audit's rows.
--
-- A server's clock can step back, and a standby's can lag behind the primary's that it replaces. A row
-- would then land in a sealed span, where it counts as inserted. So a sealer first raises a floor, and
-- no row is dated before that floor.

CREATE TABLE ql3.audit_floor (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    moment   timestamptz NOT NULL CHECK (isfinite(moment))
);
-- A seal that a wrong clock put in the future must not date the rows from now on.
INSERT INTO ql3.audit_floor (moment)
SELECT coalesce(max(covers_until), 'epoch') FROM ql3.audit_seals WHERE covers_until <= clock_timestamp() + interval '1 minute';

-- Call it only while holding the INSERT's lock on the audit. Every name in it has its schema, because a
-- SET search_path would be paid for on each call.
CREATE FUNCTION ql3.audit_time() RETURNS timestamptz
LANGUAGE plpgsql
AS $$
BEGIN
    RETURN (SELECT greatest(pg_catalog.clock_timestamp(), (SELECT moment FROM ql3.audit_floor WHERE only_row)));
END
$$;

ALTER TABLE ql3.security_audit_events ALTER occurred_at SET DEFAULT ql3.audit_time();

-- Raises the floor to the present, and returns it. It always rises, so that rows which were dated at the
-- floor can be sealed. A server's clock that is far ahead of the caller's is not believed: all rows
-- would bear that time until it really came.
CREATE FUNCTION ql3.raise_audit_floor(callers_time timestamptz) RETURNS timestamptz
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.audit_floor AS floor (moment)
    SELECT CASE WHEN present > callers_time + interval '1 minute' THEN callers_time ELSE present END
    FROM clock_timestamp() present
    ON CONFLICT (only_row) DO UPDATE SET moment = greatest(excluded.moment, floor.moment + interval '1 microsecond')
    RETURNING moment
$$;

DROP FUNCTION ql3.append_audit_seal;

-- False when the seal does not continue the chain, as when another sealer got there first.
CREATE FUNCTION ql3.append_audit_seal(
    number bigint, covers_from timestamptz, covers_until timestamptz,
    row_count bigint, rows_hash text, previous text, hash text, hashed_columns text[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    head ql3.audit_seals;
BEGIN
    IF hashed_columns IS DISTINCT FROM ARRAY(
        SELECT attname::text COLLATE "default" FROM pg_attribute
        WHERE attrelid = 'ql3.security_audit_events'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
    THEN
        RAISE 'this release would leave a column of the audit out of the seal'
            USING HINT = 'Use the release that last migrated the database';
    END IF;
    IF covers_until > ql3.audit_time() THEN
        RAISE 'a seal cannot cover the future';
    END IF;
    SELECT * INTO head FROM ql3.audit_seals s ORDER BY s.number DESC LIMIT 1;
    INSERT INTO ql3.audit_seals
    SELECT number, covers_from, covers_until, row_count, rows_hash, previous, hash
    WHERE (number, covers_from, previous) IS NOT DISTINCT FROM (coalesce(head.number, 0) + 1, head.covers_until, head.hash)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
END
$$;

SELECT ql3.declare_rights('{runtime,admin,auditor,archivist}', 'SELECT', '{audit_floor}');
SELECT ql3.declare_rights('{runtime,admin,auditor,archivist}', 'EXECUTE', '{audit_time}');
SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{raise_audit_floor}');
