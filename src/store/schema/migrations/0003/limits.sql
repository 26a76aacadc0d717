-- The commit's step for requests of a subject with a limit. It runs in that subject's turn.

-- VACUUM would lock the table to shorten it.
ALTER TABLE ql3.limit_usage RESET (fillfactor), SET (vacuum_truncate = off),
    -- It rises with each update of a subject's one row, so that the index has the live version last. While an old snapshot
    -- keeps the earlier versions, as pg_dump does, a reader who asks for the highest number walks none of them.
    ADD number bigint NOT NULL DEFAULT 0,
    DROP CONSTRAINT limit_usage_pkey,
    ADD PRIMARY KEY (subject_type, subject_id, number);

CREATE FUNCTION ql3.spend_limit(spender_type text, spender_id text, asked integer, moment timestamptz) RETURNS ql3.limit_tally
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off
AS $$
DECLARE
    usage ql3.limit_usage;
    allowed bigint[];
    tally ql3.limit_tally;
BEGIN
    SELECT * INTO usage FROM ql3.limit_usage u WHERE (u.subject_type, u.subject_id) = (spender_type, spender_id)
    ORDER BY u.number DESC LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO ql3.limit_usage (subject_type, subject_id) VALUES (spender_type, spender_id) RETURNING * INTO usage;
    END IF;
    SELECT ARRAY[l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month] INTO allowed FROM ql3.limits l
    WHERE (l.subject_type, l.subject_id) = (spender_type, spender_id) ORDER BY l.version DESC LIMIT 1;
    tally := ql3.count_against_limits(usage, allowed, asked, moment);
    IF tally.admitted + tally.refusal_rows > 0 THEN
        UPDATE ql3.limit_usage u
        SET number = u.number + 1, counted_at = tally.counted_at, admitted = tally.counts, refusal_rows = tally.refusals
        WHERE (u.subject_type, u.subject_id, u.number) = (spender_type, spender_id, usage.number);
    END IF;
    RETURN tally;
END
$$;
