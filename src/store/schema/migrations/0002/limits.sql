-- How many requests a subject may have admitted in each fixed UTC window, and how many it has had.

-- Append-only: the highest version counts. One that sets nothing removes the limit.
CREATE TABLE ql3.limits (
    subject_type text COLLATE "C" NOT NULL,
    subject_id   text COLLATE "C" NOT NULL,
    version      integer NOT NULL CHECK (version > 0),
    per_second   bigint CHECK (per_second >= 0),
    per_minute   bigint CHECK (per_minute >= 0),
    per_hour     bigint CHECK (per_hour >= 0),
    per_day      bigint CHECK (per_day >= 0),
    per_month    bigint CHECK (per_month >= 0),
    created_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject_type, subject_id, version),
    FOREIGN KEY (subject_type, subject_id) REFERENCES ql3.identity_subjects
);

CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON ql3.limits
    FOR EACH ROW EXECUTE FUNCTION ql3.restamp_holders();
CREATE TRIGGER restamp_all AFTER TRUNCATE ON ql3.limits EXECUTE FUNCTION ql3.restamp_holders();
ALTER TABLE ql3.limits ENABLE ALWAYS TRIGGER restamp, ENABLE ALWAYS TRIGGER restamp_all;

-- This is apart from the limits, with no foreign key, so that a gate never waits for an administrator.
CREATE TABLE ql3.limit_usage (
    subject_type text COLLATE "C" NOT NULL,
    subject_id   text COLLATE "C" NOT NULL,
    -- Each array has the counts of the second, minute, hour, day and month that hold this moment.
    counted_at   timestamptz NOT NULL DEFAULT '-infinity',
    admitted     bigint[] NOT NULL DEFAULT '{0,0,0,0,0}',
    refusal_rows integer[] NOT NULL DEFAULT '{0,0,0,0,0}',
    PRIMARY KEY (subject_type, subject_id)
) WITH (fillfactor = 50);

-- The first `admitted` requests fit, and the next `refusal_rows` are the first refusals of the window.
-- The last three are what limit_usage holds afterwards.
CREATE TYPE ql3.limit_tally AS (
    admitted integer, refusal_rows integer, retry_after float8, counted_at timestamptz, counts bigint[], refusals integer[]);

-- The moment whose windows are open. A clock that steps back must not open an earlier window again. A count that is
-- over a minute ahead came from a wrong clock, and waiting for that time would shut the subject out.
CREATE FUNCTION ql3.limit_time(counted_at timestamptz, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
AS $$
    SELECT CASE WHEN counted_at > moment AND counted_at <= moment + interval '1 minute' THEN counted_at ELSE moment END
$$;

-- Counts `asked` more requests of one subject. `allowed` has its limit for each window, or NULL for none.
CREATE FUNCTION ql3.count_against_limits(usage ql3.limit_usage, allowed bigint[], asked integer, moment timestamptz)
RETURNS ql3.limit_tally
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    units CONSTANT text[] := '{second,minute,hour,day,month}';
    refusal_rows_per_window CONSTANT integer := 3;
    counted_at CONSTANT timestamptz := ql3.limit_time(usage.counted_at, moment);
    present CONSTANT timestamp := counted_at AT TIME ZONE 'UTC';
    last_counted CONSTANT timestamp NOT NULL := usage.counted_at AT TIME ZONE 'UTC';
    counts bigint[] := usage.admitted;
    refusals integer[] := usage.refusal_rows;
    admitted integer;
    refusal_rows integer := 0;
    retry_after float8;
    longest_full integer;
BEGIN
    FOR i IN 1..5 LOOP
        EXIT WHEN date_trunc(units[i], last_counted) = date_trunc(units[i], present);
        counts[i] := 0;
        refusals[i] := 0;
    END LOOP;
    admitted := greatest(0, least(asked, allowed[1] - counts[1], allowed[2] - counts[2], allowed[3] - counts[3],
                                  allowed[4] - counts[4], allowed[5] - counts[5]));
    IF admitted > 0 THEN
        counts := ARRAY[counts[1] + admitted, counts[2] + admitted, counts[3] + admitted, counts[4] + admitted, counts[5] + admitted];
        -- Refusals that came before an admission were under a lower limit, and the new one gets its own rows.
        refusals := '{0,0,0,0,0}';
    END IF;
    IF admitted < asked THEN
        longest_full := (SELECT max(i) FROM generate_series(1, 5) i WHERE counts[i] >= allowed[i]);
        refusal_rows := least(asked - admitted, refusal_rows_per_window - refusals[longest_full]);
        refusals[longest_full] := refusals[longest_full] + refusal_rows;
        retry_after := extract(epoch FROM date_trunc(units[longest_full], present) + ('1 ' || units[longest_full])::interval
                                          - (moment AT TIME ZONE 'UTC'));
    END IF;
    RETURN (admitted, refusal_rows, retry_after, counted_at, counts, refusals);
END
$$;

SELECT ql3.declare_rights('{runtime,admin,auditor}', 'SELECT', '{limits}');
SELECT ql3.declare_rights('{admin}', 'INSERT', '{limits}');
SELECT ql3.declare_rights('{runtime,admin,auditor}', 'SELECT', '{limit_usage}');
SELECT ql3.declare_rights('{runtime,admin,auditor}', 'EXECUTE', '{limit_time}');
