-- The commit's step for requests of a subject with a limit. It runs in that subject's turn.

CREATE FUNCTION ql3.spend_limit(spender_type text, spender_id text, asked integer, moment timestamptz) RETURNS ql3.limit_tally
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off
AS $$
DECLARE
    usage ql3.limit_usage;
    allowed bigint[];
    tally ql3.limit_tally;
BEGIN
    SELECT * INTO usage FROM ql3.limit_usage u WHERE (u.subject_type, u.subject_id) = (spender_type, spender_id);
    IF NOT FOUND THEN
        INSERT INTO ql3.limit_usage (subject_type, subject_id) VALUES (spender_type, spender_id) RETURNING * INTO usage;
    END IF;
    SELECT ARRAY[l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month] INTO allowed FROM ql3.limits l
    WHERE (l.subject_type, l.subject_id) = (spender_type, spender_id) ORDER BY l.version DESC LIMIT 1;
    tally := ql3.count_against_limits(usage, allowed, asked, moment);
    IF tally.admitted + tally.refusal_rows > 0 THEN
        UPDATE ql3.limit_usage u SET counted_at = tally.counted_at, admitted = tally.counts, refusal_rows = tally.refusals
        WHERE (u.subject_type, u.subject_id) = (spender_type, spender_id);
    END IF;
    RETURN tally;
END
$$;
