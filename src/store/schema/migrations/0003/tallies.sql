-- Counts of the refusals that have no audit row, in either mode. They are no evidence: they are bounded, and not sealed.

-- A gate of 0.1 reports by taking these two in this order. Its readiness checks must still be able to read them.
LOCK TABLE ql3.shadow_gates, ql3.shadow_tallies IN EXCLUSIVE MODE;

-- Each gate reports several times a second, so a reader can tell a quiet gate from one whose counts are missing.
CREATE TABLE ql3.tally_gates (
    gate_id         uuid PRIMARY KEY,
    started_at      timestamptz NOT NULL,
    counted_until   timestamptz NOT NULL,
    last_report     bigint NOT NULL,
    -- It stopped, with nothing left to report.
    has_ended       boolean NOT NULL,
    -- It has had a route in shadow mode.
    has_shadowed    boolean NOT NULL,
    -- False for a gate of 0.1, which counted only in shadow mode.
    counts_enforced boolean NOT NULL DEFAULT true,
    -- How many it has reported. If the gate knows of more, a failover or a restore has lost reports.
    requests        bigint NOT NULL DEFAULT 0,
    lost_during     tstzrange NOT NULL DEFAULT 'empty'
) WITH (fillfactor = 50);

-- Empty text stands for a value that the request did not have, and * for one that was not kept.
CREATE TYPE ql3.tally_kind AS (
    enforced boolean, error text COLLATE "C", outcome text COLLATE "C", reason text COLLATE "C", why text COLLATE "C",
    project_id text COLLATE "C", operation_id text COLLATE "C", subject text COLLATE "C", key text COLLATE "C",
    service text COLLATE "C", host text COLLATE "C", method text COLLATE "C", path text COLLATE "C");

-- A count belongs to the span of time that holds its `last_at`. Spans grow longer as they age.
CREATE TABLE ql3.tallies (
    span     interval NOT NULL,
    starts   timestamptz NOT NULL,
    kind     ql3.tally_kind NOT NULL CONSTRAINT is_small CHECK (kind IS NOT NULL AND pg_column_size(kind) <= 2400),
    requests bigint NOT NULL CHECK (requests > 0),
    first_at timestamptz NOT NULL,
    last_at  timestamptz NOT NULL,
    PRIMARY KEY (span, starts, kind)
) WITH (fillfactor = 70);
CREATE INDEX tallies_by_time ON ql3.tallies (starts);

-- A kind with less detail. Level 1 loses the path, level 2 the caller too, and level 3 all but the cause.
CREATE FUNCTION ql3.fold_tally_kind(kind ql3.tally_kind, level integer) RETURNS ql3.tally_kind
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(kind, coalesce(jsonb_object_agg(name, '*'::text), '{}'))
    FROM (VALUES ('host', 1), ('method', 1), ('path', 1), ('subject', 2), ('key', 2),
                 ('service', 3), ('project_id', 3), ('operation_id', 3)) fields (name, lost_at)
    WHERE lost_at <= level AND to_jsonb(kind) ->> name <> ''
$$;

-- Adds counts. A span that then has over 1,000 kinds keeps its busiest 500, and folds the rest, so no request is lost.
-- The room between the two is where a new kind can prove busy.
CREATE FUNCTION ql3.add_tallies(counts ql3.tallies[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
BEGIN
    FOR level IN 2..4 LOOP
        INSERT INTO ql3.tallies AS t
        SELECT span, starts, kind, sum(requests), min(first_at), max(last_at) FROM unnest(counts) GROUP BY 1, 2, 3
        ON CONFLICT (span, starts, kind) DO UPDATE
            SET requests = t.requests + excluded.requests,
                first_at = least(t.first_at, excluded.first_at), last_at = greatest(t.last_at, excluded.last_at);
        EXIT WHEN level = 4;

        WITH folded AS (
            DELETE FROM ql3.tallies t WHERE t.ctid = ANY (ARRAY(
                SELECT quiet.ctid FROM (SELECT DISTINCT span, starts FROM unnest(counts)) s, LATERAL (
                    SELECT o.ctid FROM ql3.tallies o WHERE (o.span, o.starts) = (s.span, s.starts)
                    ORDER BY o.requests DESC, o.last_at DESC OFFSET 500) quiet
                WHERE (SELECT count(*) FROM ql3.tallies o WHERE (o.span, o.starts) = (s.span, s.starts))
                      > CASE level WHEN 2 THEN 1000 ELSE 750 END))
            RETURNING t.span, t.starts, ql3.fold_tally_kind(t.kind, level), t.requests, t.first_at, t.last_at)
        SELECT array_agg(ROW(folded.*)::ql3.tallies) INTO counts FROM folded;
        EXIT WHEN counts IS NULL;
    END LOOP;
END
$$;

-- Merges the oldest span of each length into a longer one if it is due, and drops counts whose rows have been archived.
CREATE FUNCTION ql3.age_tallies(moment timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    archived_until CONSTANT timestamptz := (
        SELECT covers_until FROM ql3.audit_seals WHERE number = (SELECT max(last_seal) FROM ql3.audit_retirements));
    step record;
    merged ql3.tallies[];
BEGIN
    FOR step IN
        SELECT * FROM (VALUES (interval '1 minute', interval '3 hours', interval '15 minutes', false),
                              ('15 minutes', '48 hours', '1 hour', false),
                              ('1 hour', '744 hours', '24 hours', true)) steps (span, kept, longer, drops_paths)
    LOOP
        WITH due AS (
            DELETE FROM ql3.tallies t
            WHERE t.span = step.span
              AND t.starts = (SELECT min(o.starts) FROM ql3.tallies o WHERE o.span = step.span AND o.starts < moment - step.kept)
            RETURNING step.longer, date_bin(step.longer, t.starts, 'epoch'),
                      CASE WHEN step.drops_paths THEN ql3.fold_tally_kind(t.kind, 1) ELSE t.kind END,
                      t.requests, t.first_at, t.last_at)
        SELECT array_agg(ROW(due.*)::ql3.tallies) INTO merged FROM due;
        IF merged IS NOT NULL THEN
            PERFORM ql3.add_tallies(merged);
        END IF;
    END LOOP;
    IF archived_until IS NOT NULL THEN
        DELETE FROM ql3.tallies WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM ql3.tallies WHERE starts < archived_until AND last_at < archived_until LIMIT 1000));
        DELETE FROM ql3.tally_gates WHERE gate_id IN (
            SELECT gate_id FROM ql3.tally_gates WHERE counted_until < archived_until - interval '24 hours' FOR UPDATE SKIP LOCKED);
    END IF;
END
$$;

-- A gate's one way to write here. A report that is sent twice counts once.
--
-- Times come as ages in seconds, so a gate's clock plays no part. An age does not cover the report's time on the way,
-- so the gate also gives `closed_after`, which it reckons from the time that its last report returned.
CREATE FUNCTION ql3.report_tallies(
    gate uuid, report bigint, gate_age float8, report_age float8, closed_after timestamptz,
    is_last boolean, has_shadow boolean, reported_before bigint, counts jsonb) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    second CONSTANT interval := '1 second';
    moment CONSTANT timestamptz := clock_timestamp();
    turn CONSTANT bigint := hashtextextended('ql3.tallies', 0);
BEGIN
    INSERT INTO ql3.tally_gates AS g
    SELECT gate, moment - gate_age * second, least(closed_after, moment - report_age * second), report, is_last, has_shadow, true,
           reported_before + coalesce(sum((sent ->> 'requests')::bigint), 0),
           CASE WHEN reported_before > 0 THEN tstzrange(moment - gate_age * second, moment) ELSE 'empty' END
    FROM jsonb_array_elements(counts) sent
    ON CONFLICT (gate_id) DO UPDATE
        SET counted_until = excluded.counted_until, last_report = excluded.last_report, has_ended = excluded.has_ended,
            has_shadowed = g.has_shadowed OR excluded.has_shadowed, requests = excluded.requests,
            lost_during = CASE WHEN g.requests >= reported_before THEN g.lost_during
                               ELSE range_merge(g.lost_during, tstzrange(least(g.counted_until, moment), moment, '[]')) END
        WHERE g.last_report < excluded.last_report;
    IF NOT FOUND THEN
        RETURN moment;
    END IF;

    IF counts <> '[]' THEN
        -- Gates take turns, so that they neither deadlock nor pass the bound together.
        PERFORM pg_advisory_xact_lock(turn);
        PERFORM ql3.add_tallies(ARRAY(
            SELECT ROW('1 minute', date_bin('1 minute', last_at, 'epoch'), jsonb_populate_record(sent.kind, unnamed),
                       requests, moment - first_age * second, last_at)::ql3.tallies
            FROM jsonb_to_recordset(counts) sent (kind ql3.tally_kind, requests bigint, first_age float8, last_age float8),
                 LATERAL (SELECT moment - last_age * second AS last_at) dated,
                 -- The id of a project that does not exist is only a caller's text.
                 LATERAL (SELECT CASE WHEN (sent.kind).project_id IN ('', '*')
                                        OR EXISTS (SELECT FROM ql3.projects p WHERE p.project_id = (sent.kind).project_id)
                                      THEN '{}' ELSE '{"project_id": "{id}"}' END::jsonb AS unnamed) checked));
        PERFORM ql3.age_tallies(moment);
    ELSIF NOT is_last THEN
        -- The next report makes up for this one, so it need not wait for the disk or a standby.
        PERFORM set_config('synchronous_commit', 'off', true);
        IF report % 40 = 0 AND pg_try_advisory_xact_lock(turn) THEN
            PERFORM ql3.age_tallies(moment);
        END IF;
    END IF;
    RETURN clock_timestamp();
END
$$;

-- Release 0.1 dropped counts after 31 days, and kept no project or caller.
INSERT INTO ql3.tally_gates
SELECT gate_id, greatest(started_at, now() - interval '31 days'), counted_until, last_report, has_ended, true, false
FROM ql3.shadow_gates;
INSERT INTO ql3.tallies
SELECT '1 hour', hour, ROW(
           false, error,
           CASE WHEN error = 'authentication_rate_limited' THEN 'authentication_rejected'
                WHEN error = 'authentication_unavailable' THEN error
                WHEN error IN ('audit_unavailable', 'overloaded') THEN 'authorization_unavailable' ELSE 'denied' END,
           CASE WHEN error = 'rate_limited' THEN 'limit_reached' WHEN error ^@ 'authentication_' THEN '*' ELSE '' END, why,
           CASE WHEN operation_id <> '' OR is_folded THEN '*' ELSE '' END, CASE WHEN is_folded THEN '*' ELSE operation_id END,
           caller, caller, service, host, method,
           CASE WHEN why = '' AND error = 'route_not_found' THEN '*' ELSE path END)::ql3.tally_kind,
       requests, first_at, last_at
FROM ql3.shadow_tallies,
     LATERAL (SELECT why = '' AND error <> 'route_not_found' AS is_folded,
                     CASE WHEN error = 'rate_limited' THEN '*' ELSE '' END AS caller) known;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{report_tallies}');
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{tally_gates, tallies, projects.project_id}');
