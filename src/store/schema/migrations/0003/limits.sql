-- Counters. One kind serves a subject's limit, a project's and a permission's, and only its holder's turn changes one.

-- A project's limit has the type `project`.
ALTER TABLE ql3.limits DROP CONSTRAINT limits_subject_type_subject_id_fkey;

-- A version with no rate removes the limit.
CREATE FUNCTION ql3.is_in_force(l ql3.limits) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN num_nonnulls(l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month) > 0;

DROP FUNCTION ql3.count_against_limits;
DROP TYPE ql3.limit_tally;

-- VACUUM would lock the table to shorten it.
ALTER TABLE ql3.limit_usage SET (vacuum_truncate = off),
    -- Empty for the holder's own limit. Otherwise a permission's name, with `#amount` after it for a sum.
    ADD budget text COLLATE "C" NOT NULL DEFAULT '',
    -- A budget's rates at its last use, for those who have no registry to look in.
    ADD allowed bigint[],
    ALTER admitted TYPE numeric[],
    ALTER admitted SET DEFAULT '{0,0,0,0,0}',
    -- How many refusals have had a row since the last admission, and when their window ends.
    DROP refusal_rows,
    ADD refusals integer NOT NULL DEFAULT 0,
    ADD refused_until timestamptz,
    ADD updates bigint NOT NULL DEFAULT 0,
    -- It rises with every 32nd update, so that the index has the live version near its end. While an old snapshot keeps
    -- the earlier versions, as pg_dump does, a reader who asks for the highest number walks few of them. The updates in
    -- between write nothing to the index.
    ADD number bigint NOT NULL DEFAULT 0,
    DROP CONSTRAINT limit_usage_pkey,
    ADD PRIMARY KEY (subject_type, subject_id, budget, number);

-- What is left of `counts`, which were taken at `counted_at`, in the windows that hold `present`.
CREATE FUNCTION ql3.open_counts(counts numeric[], counted_at timestamptz, present timestamptz) RETURNS numeric[]
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN date_bin('1 second', counted_at, 'epoch') = date_bin('1 second', present, 'epoch') THEN counts
        WHEN date_bin('1 minute', counted_at, 'epoch') = date_bin('1 minute', present, 'epoch') THEN '{0}' || counts[2:]
        WHEN date_bin('1 hour', counted_at, 'epoch') = date_bin('1 hour', present, 'epoch') THEN '{0,0}' || counts[3:]
        WHEN date_bin('1 day', counted_at, 'epoch') = date_bin('1 day', present, 'epoch') THEN '{0,0,0}' || counts[4:]
        WHEN date_trunc('month', counted_at, 'UTC') = date_trunc('month', present, 'UTC') THEN '{0,0,0,0}' || counts[5:]
        ELSE '{0,0,0,0,0}' END
$$;

-- A counter as it is at some moment. Each array has the second, minute, hour, day and month that hold `counted_at`.
CREATE TYPE ql3.counter AS (
    -- TYPE:ID, and for a budget a tab and its name.
    name text,
    subject_type text, subject_id text, budget text,
    -- NULL until it is first written.
    stored_at tid,
    -- NULL for a window with no rate.
    allowed bigint[],
    counted_at timestamptz, counts numeric[],
    -- What its fullest window has left.
    room numeric,
    refusals integer, refused_until timestamptz);

-- A budget's `rates` are the registry's, and any other's are stored. With no rate there is no row.
-- It is written to be inlined into a query for many counters, where `OFFSET 0` has each value computed once.
CREATE FUNCTION ql3.read_counter(of_type text, of_id text, of_budget text, rates bigint[], moment timestamptz)
RETURNS SETOF ql3.counter
LANGUAGE sql STABLE
AS $$
    SELECT of_type || ':' || of_id || CASE of_budget WHEN '' THEN '' ELSE E'\t' || of_budget END,
           of_type, of_id, of_budget, ctid, allowed, present, counts,
           least(allowed[1] - counts[1], allowed[2] - counts[2], allowed[3] - counts[3], allowed[4] - counts[4],
                 allowed[5] - counts[5]),
           coalesce(refusals, 0), refused_until
    FROM (SELECT l.allowed, u.ctid, u.refusals, u.refused_until, ql3.limit_time(u.counted_at, moment) AS present,
                 ql3.open_counts(u.admitted, u.counted_at, ql3.limit_time(u.counted_at, moment)) AS counts
          FROM (SELECT coalesce(rates, (
                    SELECT ARRAY[l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month] FROM ql3.limits l
                    WHERE (l.subject_type, l.subject_id) = (of_type, of_id) ORDER BY l.version DESC LIMIT 1)) AS allowed
                OFFSET 0) l
          LEFT JOIN (SELECT u.ctid, u.counted_at, u.admitted, u.refusals, u.refused_until FROM ql3.limit_usage u
                     WHERE (u.subject_type, u.subject_id, u.budget) = (of_type, of_id, of_budget)
                     ORDER BY u.number DESC LIMIT 1) u ON true
          WHERE l.allowed <> '{NULL,NULL,NULL,NULL,NULL}' OFFSET 0) counter
$$;

-- Each window for which a counter has a rate, the shortest first.
CREATE FUNCTION ql3.limit_windows(counter ql3.counter)
RETURNS TABLE (unit text, allowed bigint, used numeric, resets_at timestamptz)
LANGUAGE sql STABLE
AS $$
    SELECT w.unit, w.allowed, w.used,
           (date_trunc(w.name, counter.counted_at AT TIME ZONE 'UTC') + ('1 ' || w.name)::interval) AT TIME ZONE 'UTC'
    FROM unnest('{s,min,h,d,mo}'::text[], '{second,minute,hour,day,month}'::text[], counter.allowed, counter.counts)
        w (unit, name, allowed, used)
    WHERE w.allowed IS NOT NULL
$$;

-- Stores `counters`, of which a commit has left `rooms`, and with these `refusals` and `refused_until`.
--
-- Returns what the gate tells its callers. The first line is `moment`, in seconds since 1970. Each counter has a line,
-- with these between tabs: the moment that its windows hold, its five rates, what is left of each, and its name.
CREATE FUNCTION ql3.write_counters(
    counters ql3.counter[], rooms numeric[], refusals integer[], refused_until timestamptz[], moment timestamptz)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lines text;
    unwritten bigint;
BEGIN
    WITH settled AS MATERIALIZED (
        SELECT *, spent > 0 OR (refusals_now, refused_until_now) IS DISTINCT FROM (c.refusals, c.refused_until) AS is_changed,
               ARRAY[counts[1] + spent, counts[2] + spent, counts[3] + spent, counts[4] + spent, counts[5] + spent] AS admitted
        FROM (SELECT c.*, c.room - rooms[c.ordinality] AS spent, write_counters.refusals[c.ordinality] AS refusals_now,
                     write_counters.refused_until[c.ordinality] AS refused_until_now
              FROM unnest(counters) WITH ORDINALITY c OFFSET 0) c
    ), updated AS (
        UPDATE ql3.limit_usage u
        SET updates = u.updates + 1, number = u.updates / 32, counted_at = s.counted_at, admitted = s.admitted,
            allowed = CASE WHEN s.budget <> '' THEN s.allowed END, refusals = s.refusals_now, refused_until = s.refused_until_now
        FROM settled s WHERE u.ctid = s.stored_at AND s.is_changed
        RETURNING 1
    ), inserted AS (
        INSERT INTO ql3.limit_usage (subject_type, subject_id, budget, counted_at, admitted, allowed, refusals, refused_until)
        SELECT s.subject_type, s.subject_id, s.budget, s.counted_at, s.admitted, CASE WHEN s.budget <> '' THEN s.allowed END,
               s.refusals_now, s.refused_until_now
        FROM settled s WHERE s.stored_at IS NULL AND s.is_changed
        RETURNING 1
    )
    SELECT string_agg(concat_ws(E'\t', date_part('epoch', s.counted_at), s.allowed,
                                ARRAY[s.allowed[1] - s.admitted[1], s.allowed[2] - s.admitted[2], s.allowed[3] - s.admitted[3],
                                      s.allowed[4] - s.admitted[4], s.allowed[5] - s.admitted[5]], s.name), E'\n'),
           count(*) FILTER (WHERE s.is_changed) - (SELECT count(*) FROM updated) - (SELECT count(*) FROM inserted)
    INTO lines, unwritten FROM settled s;
    -- Somebody has changed a counter out of turn, or a trigger has swallowed one.
    IF unwritten <> 0 THEN
        RAISE '% counters were not stored', unwritten;
    END IF;
    RETURN date_part('epoch', moment) || E'\n' || lines;
END
$$;

SELECT ql3.declare_rights('{runtime,admin,auditor}', 'EXECUTE', '{is_in_force, open_counts, read_counter, limit_windows}');
