-- When each subject was last admitted under the permissions that a rule asks about with `used`.
--
-- A gate that has the rule names the permission in the commit. So that no other use is missed, it also has the
-- permission's operations watched: every commit then notes a use of one, whatever its gate knows, and the uses from
-- before that are found in the audit.

CREATE TABLE ql3.permission_uses (
    subject    text COLLATE "C" NOT NULL,
    permission text COLLATE "C" NOT NULL,
    -- A use replaces the latest row with one that is further on in the index, so no old snapshot slows a reader.
    used_at    timestamptz NOT NULL,
    event_id   uuid NOT NULL,
    -- False for a row of the audit whose operation the registry no longer has, or whose gate knew it by another permission.
    is_certain boolean NOT NULL DEFAULT true,
    PRIMARY KEY (subject, permission, used_at, event_id)
) WITH (vacuum_truncate = off);

CREATE TABLE ql3.watched_operations (
    operation_id text COLLATE "C" NOT NULL,
    permission   text COLLATE "C" NOT NULL,
    -- Every use since then has been noted.
    known_since  timestamptz NOT NULL DEFAULT 'infinity',
    -- Gates that have the rule keep moving this on.
    until        timestamptz NOT NULL,
    PRIMARY KEY (operation_id, permission)
) WITH (vacuum_truncate = off);

-- Begins or prolongs a watch. `operations` always has the empty one, which stands for those that a registry has lost.
CREATE FUNCTION ql3.watch_permission(watched text, operations text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s'
AS $$
BEGIN
    IF NOT EXISTS (SELECT unnest(operations) COLLATE "C" EXCEPT SELECT w.operation_id FROM ql3.watched_operations w
                   WHERE w.permission = watched AND w.until >= now() + interval '8 minutes') THEN
        RETURN;
    END IF;
    INSERT INTO ql3.watched_operations AS w (operation_id, permission, until)
    SELECT DISTINCT unnest(operations) COLLATE "C", watched, now() + interval '10 minutes' ORDER BY 1
    ON CONFLICT (operation_id, permission) DO UPDATE
    -- One that could lapse before this commits begins anew.
    SET until = excluded.until,
        known_since = CASE WHEN w.until > clock_timestamp() + interval '1 minute' THEN w.known_since ELSE 'infinity' END;
    DELETE FROM ql3.watched_operations WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ql3.watched_operations WHERE until < now() FOR UPDATE SKIP LOCKED));
END
$$;

-- Reads one more stretch of the audit, backwards, for uses from before the watch, which must have committed.
-- Returns whether it has come as far as `reach`, or as the audit goes. `registered` are all the registry's operations.
CREATE FUNCTION ql3.find_earlier_uses(watched text, operations text[], registered text[], reach interval) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1s'
AS $$
DECLARE
    rows_per_stretch CONSTANT integer := 10000;
    goal CONSTANT timestamptz := greatest(now() - reach, (
        SELECT s.covers_until FROM ql3.audit_seals s WHERE s.number = (SELECT max(r.last_seal) FROM ql3.audit_retirements r)));
    stretch_ends timestamptz;
    stretch_begins timestamptz;
    locked integer;
    writers text[];
BEGIN
    IF NOT EXISTS (SELECT FROM ql3.watched_operations w
                   WHERE w.permission = watched AND w.operation_id = ANY (operations) AND w.known_since > goal) THEN
        RETURN true;
    END IF;
    SELECT max(w.known_since), count(*) INTO stretch_ends, locked FROM (
        SELECT w.known_since FROM ql3.watched_operations w WHERE w.permission = watched AND w.operation_id = ANY (operations)
        FOR UPDATE SKIP LOCKED) w;
    -- Another gate is reading, or just has.
    IF locked < (SELECT count(DISTINCT o) FROM unnest(operations) o) OR stretch_ends <= goal THEN
        RETURN false;
    END IF;
    -- A commit that began before the watch has noted nothing, so its rows must be visible first.
    FOR attempt IN 0..20 LOOP
        EXIT WHEN stretch_ends < 'infinity';
        writers := ARRAY(
            SELECT l.virtualtransaction FROM pg_locks l
            WHERE l.relation = 'ql3.security_audit_events'::regclass AND l.mode = 'RowExclusiveLock' AND l.granted
              AND l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())
              AND (writers IS NULL OR l.virtualtransaction = ANY (writers) OR l.pid IS NULL));
        EXIT WHEN writers = '{}';
        IF attempt = 20 THEN
            RETURN false;
        END IF;
        PERFORM pg_sleep(0.005);
    END LOOP;

    stretch_begins := coalesce((
        SELECT e.occurred_at FROM ql3.security_audit_events e WHERE e.occurred_at >= goal AND e.occurred_at < stretch_ends
        ORDER BY e.occurred_at DESC OFFSET rows_per_stretch LIMIT 1), goal);
    INSERT INTO ql3.permission_uses (subject, permission, used_at, event_id, is_certain)
    SELECT * FROM (
        SELECT DISTINCT ON (1) e.subject_type || ':' || e.subject_id AS subject, watched AS permission, e.occurred_at, e.event_id,
               e.operation_id IN (SELECT unnest(operations))
        FROM ql3.security_audit_events e
        WHERE e.occurred_at >= stretch_begins AND e.occurred_at < stretch_ends
          AND e.outcome = 'allowed' AND e.binding_version IS NOT NULL AND e.reasons <> '{admin_change}'
          AND (e.operation_id IN (SELECT unnest(operations)) OR e.operation_id NOT IN (SELECT unnest(registered)))
        ORDER BY 1, 3 DESC, 5 DESC) latest
    WHERE NOT EXISTS (SELECT FROM ql3.permission_uses u
                      WHERE (u.subject, u.permission) = (latest.subject, watched) AND u.used_at >= latest.occurred_at)
    ON CONFLICT DO NOTHING;
    UPDATE ql3.watched_operations w SET known_since = stretch_begins
    WHERE w.permission = watched AND w.operation_id = ANY (operations) AND w.known_since > stretch_begins;
    RETURN stretch_begins = goal;
END
$$;

-- For each of `askers`, a letter for each [PERMISSION, SECONDS] under `used` in its `conditions`:
--
--   y   it was admitted under that permission within that time, or `just_used` has SUBJECT, a tab and PERMISSION
--   n   it was not
--   ?   it was admitted to an operation that may have needed that permission
--   w   the uses are not known that far back yet
--
-- `watches` has each permission's operations, as watch_permission takes them.
CREATE FUNCTION ql3.answer_used(askers text[], conditions jsonb[], watches jsonb, just_used text[], moment timestamptz)
RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
BEGIN
    RETURN ARRAY(
        WITH watch AS MATERIALIZED (
            SELECT p.key AS permission, (
                SELECT max(coalesce((SELECT w.known_since FROM ql3.watched_operations w
                                     WHERE (w.operation_id, w.permission) = (o, p.key) AND w.until > moment), 'infinity'))
                FROM jsonb_array_elements_text(p.value) o) AS known_since
            FROM jsonb_each(watches) p)
        SELECT (
            SELECT string_agg(CASE
                WHEN askers[i] || E'\t' || q.permission = ANY (just_used) THEN 'y'
                WHEN latest.used_at > q.since THEN CASE WHEN latest.is_certain THEN 'y' ELSE '?' END
                WHEN (SELECT w.known_since FROM watch w WHERE w.permission = q.permission) <= q.since THEN 'n'
                ELSE 'w' END, '' ORDER BY q.place)
            FROM (SELECT q.place, q.asked ->> 0 AS permission, moment - make_interval(secs => (q.asked -> 1)::float8) AS since
                  FROM jsonb_array_elements(conditions[i] -> 'used') WITH ORDINALITY q (asked, place)) q
            LEFT JOIN LATERAL (
                SELECT u.used_at, u.is_certain FROM ql3.permission_uses u
                WHERE (u.subject, u.permission) = (askers[i], q.permission) ORDER BY u.used_at DESC LIMIT 1) latest ON true)
        FROM generate_series(1, cardinality(askers)) i);
END
$$;

-- Notes that each of `users` that is not NULL was admitted, under the permission that its `conditions` name as `use`,
-- and under those for which its operation is watched. Where the two differ, gates have different registries, as while a
-- permission is renamed, and the other name's use is in doubt. It waits for no lock: where another commit is replacing
-- the latest row, a second one comes beside it.
CREATE FUNCTION ql3.note_permission_uses(users text[], event_ids uuid[], operation_ids text[], conditions jsonb[], dated timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off
AS $$
BEGIN
    WITH noted AS MATERIALIZED (
        SELECT DISTINCT ON (1, 2) users[i] COLLATE "C" AS subject, p.permission, event_ids[i] AS event_id, p.is_certain
        FROM generate_series(1, cardinality(users)) i, LATERAL (
            SELECT (conditions[i] ->> 'use') COLLATE "C", true WHERE conditions[i] ? 'use'
            UNION ALL
            SELECT w.permission, (conditions[i] ? 'use') IS NOT TRUE FROM ql3.watched_operations w
            WHERE w.operation_id = operation_ids[i] AND w.until > dated) p (permission, is_certain)
        WHERE users[i] IS NOT NULL
        ORDER BY 1, 2, 4 DESC
    ), replaced AS (
        DELETE FROM ql3.permission_uses WHERE ctid = ANY (ARRAY(
            SELECT (SELECT u.ctid FROM ql3.permission_uses u
                    WHERE (u.subject, u.permission) = (n.subject, n.permission) AND u.used_at <= dated
                    ORDER BY u.used_at DESC LIMIT 1 FOR UPDATE SKIP LOCKED)
            FROM noted n))
    )
    INSERT INTO ql3.permission_uses (subject, permission, used_at, event_id, is_certain)
    SELECT n.subject, n.permission, dated, n.event_id, n.is_certain FROM noted n;
END
$$;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{watch_permission, find_earlier_uses}');
SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{answer_used}');
