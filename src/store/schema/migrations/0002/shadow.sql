-- What shadow mode passed that enforcement would refuse, where no audit row says so. These are counts
-- for a rollout and no evidence: they are bounded, are not sealed, and are dropped after a month.

-- Each gate in shadow mode reports every second, so a reader can tell when counts are missing.
CREATE TABLE ql3.shadow_gates (
    gate_id       uuid PRIMARY KEY,
    started_at    timestamptz NOT NULL,
    counted_until timestamptz NOT NULL,
    last_report   bigint NOT NULL,
    -- It stopped or left shadow mode, with nothing left to report.
    has_ended     boolean NOT NULL
) WITH (fillfactor = 50);

-- Empty text stands for a value that is not known.
CREATE TABLE ql3.shadow_tallies (
    hour         timestamptz NOT NULL,
    error        text COLLATE "C" NOT NULL CHECK (error ~ '^[a-z_]{1,40}$'),
    why          text COLLATE "C" NOT NULL CHECK (octet_length(why) <= 400),
    operation_id text COLLATE "C" NOT NULL CHECK (octet_length(operation_id) <= 128),
    service      text COLLATE "C" NOT NULL CHECK (octet_length(service) <= 128),
    host         text COLLATE "C" NOT NULL CHECK (octet_length(host) <= 253),
    method       text COLLATE "C" NOT NULL CHECK (octet_length(method) <= 16),
    path         text COLLATE "C" NOT NULL CHECK (octet_length(path) <= 512),
    requests     bigint NOT NULL CHECK (requests > 0),
    first_at     timestamptz NOT NULL,
    last_at      timestamptz NOT NULL,
    PRIMARY KEY (hour, error, why, operation_id, service, host, method, path)
) WITH (fillfactor = 70);

-- Times come as ages in seconds, so a gate's clock plays no part. A report that is sent twice counts once.
CREATE FUNCTION ql3.report_shadow(gate uuid, report bigint, gate_age float8, report_age float8, is_last boolean, tallies jsonb)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
    rows_per_hour CONSTANT integer := 500;
    kept CONSTANT interval := '31 days';
    second CONSTANT interval := '1 second';
    moment CONSTANT timestamptz := clock_timestamp();
    t record;
    its_hour timestamptz;
    full_hour timestamptz;
BEGIN
    INSERT INTO ql3.shadow_gates AS g VALUES (gate, moment - gate_age * second, moment - report_age * second, report, is_last)
    ON CONFLICT (gate_id) DO UPDATE
        SET counted_until = excluded.counted_until, last_report = excluded.last_report, has_ended = excluded.has_ended
        WHERE g.last_report < excluded.last_report;
    IF NOT FOUND OR (tallies = '[]' AND report > 1 AND NOT is_last) THEN
        RETURN;
    END IF;

    -- Gates take turns, so that they neither deadlock nor pass the bound together.
    PERFORM pg_advisory_xact_lock(hashtextextended('ql3.shadow_tallies', 0));
    DELETE FROM ql3.shadow_tallies WHERE hour < moment - kept;
    DELETE FROM ql3.shadow_gates WHERE gate_id IN (
        SELECT gate_id FROM ql3.shadow_gates WHERE counted_until < moment - kept FOR UPDATE SKIP LOCKED);

    FOR t IN
        SELECT *, moment - first_age * second AS first_at, moment - last_age * second AS last_at
        FROM jsonb_to_recordset(tallies) AS r(error text, why text, operation_id text, service text, host text,
                                              method text, path text, requests bigint, first_age float8, last_age float8)
    LOOP
        its_hour := date_trunc('hour', t.last_at);
        IF NOT EXISTS (SELECT FROM ql3.shadow_tallies s
                       WHERE (s.hour, s.error, s.why, s.operation_id, s.service, s.host, s.method, s.path)
                           = (its_hour, t.error, t.why, t.operation_id, t.service, t.host, t.method, t.path))
           AND (its_hour = full_hour OR (SELECT count(*) FROM ql3.shadow_tallies WHERE hour = its_hour) >= rows_per_hour)
        THEN
            full_hour := its_hour;
            -- The requests still count, by their error alone.
            SELECT '', '', '', '', '', '' INTO t.why, t.operation_id, t.service, t.host, t.method, t.path;
        END IF;
        INSERT INTO ql3.shadow_tallies AS s
        VALUES (its_hour, t.error, t.why, t.operation_id, t.service, t.host, t.method, t.path, t.requests, t.first_at, t.last_at)
        ON CONFLICT ON CONSTRAINT shadow_tallies_pkey DO UPDATE
            SET requests = s.requests + excluded.requests,
                first_at = least(s.first_at, excluded.first_at), last_at = greatest(s.last_at, excluded.last_at);
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION ql3.report_shadow FROM PUBLIC;
SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{report_shadow}');
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{shadow_gates, shadow_tallies}');
