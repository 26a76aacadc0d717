-- The request path's write. It confirms what each decision rests on, and writes the rows of those
-- that stand, in one transaction. `statuses` has one of these for each event:
--
--   recorded        its row is written as it was sent
--   stale           its cached facts have changed, or its `holds_until` has passed; there is no row
--   limit_recorded  its subject is past a limit, and the row says so
--   limit_counted   the same, but the window has had its rows
--
-- `known_stamp` is the gate's position in fact_changes. `changed` lists what came after it, up to
-- `change_stamp`, and is NULL when nothing did.
CREATE FUNCTION ql3.record_events_v2(
    known_stamp bigint, has_durable_storage boolean,
    event_ids uuid[], request_ids text[], operation_ids text[], project_ids text[],
    subject_types text[], subject_ids text[], authentication_ids text[], outcomes text[], reason_codes text[],
    project_versions integer[], binding_versions integer[], enforced_flags boolean[], details_texts text[],
    cached_flags boolean[], holds_until timestamptz[], limited_flags boolean[],
    OUT statuses text[], OUT retry_afters float8[], OUT change_stamp bigint, OUT changed text[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    events CONSTANT integer := cardinality(event_ids);
    has_limits CONSTANT boolean := true = ANY (limited_flags);
    dated timestamptz;
    moment timestamptz;
    limited record;
    place integer;
    rows_due integer := events;
    written bigint;
BEGIN
    -- A reload can change any of these under an open connection.
    IF current_setting('synchronous_commit') = 'off' OR (current_setting('fsync') = 'off' AND NOT has_durable_storage) THEN
        RAISE 'commits are not durable' USING HINT = 'Set synchronous_commit and fsync to on';
    END IF;
    -- A warning is the only sign that a wait for the standby was cancelled.
    IF current_setting('client_min_messages') = 'error' THEN
        PERFORM set_config('client_min_messages', 'warning', true);
    END IF;

    -- All locks come before the time is read. Sealing relies on the first, and a limit's window on the rest.
    LOCK TABLE ONLY ql3.security_audit_events IN ROW EXCLUSIVE MODE;
    IF has_limits THEN
        INSERT INTO ql3.limit_usage (subject_type, subject_id)
        SELECT DISTINCT e.subject_type, e.subject_id
        FROM unnest(subject_types, subject_ids, limited_flags) e (subject_type, subject_id, is_limited)
        WHERE e.is_limited ORDER BY 1, 2
        ON CONFLICT (subject_type, subject_id) DO UPDATE SET counted_at = DEFAULT WHERE false;
    END IF;
    -- The time is audit_time(), written out so that one query serves for both.
    SELECT (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1),
           greatest(clock_timestamp(), (SELECT f.moment FROM ql3.audit_floor f WHERE f.only_row))
    INTO change_stamp, dated;
    moment := least(dated, clock_timestamp());
    IF (change_stamp = known_stamp) IS NOT TRUE THEN
        -- A position that the log does not hold says nothing of what has changed since.
        SELECT coalesce(array_agg(DISTINCT c.changed), '{*}') INTO changed FROM ql3.fact_changes c
        WHERE c.number > (SELECT k.number FROM ql3.fact_changes k WHERE k.stamp = known_stamp ORDER BY k.number DESC LIMIT 1)
          AND c.number <= (SELECT k.number FROM ql3.fact_changes k WHERE k.stamp = change_stamp ORDER BY k.number DESC LIMIT 1);
    END IF;

    statuses := array_fill('recorded'::text, ARRAY[events]);
    IF changed IS NOT NULL OR moment >= ANY (holds_until) THEN
        FOR i IN 1..events LOOP
            IF moment >= holds_until[i] OR (cached_flags[i] AND changed &&
                    ARRAY['*', subject_types[i] || ':' || subject_ids[i], 'project:' || project_ids[i],
                          'groups:' || project_ids[i]]) THEN
                statuses[i] := 'stale';
                rows_due := rows_due - 1;
            END IF;
        END LOOP;
    END IF;

    IF has_limits THEN
        retry_afters := array_fill(NULL::float8, ARRAY[events]);
        FOR limited IN
            WITH counted AS MATERIALIZED (
                SELECT asked.*, ql3.count_against_limits(
                    (SELECT u FROM ql3.limit_usage u WHERE (u.subject_type, u.subject_id) = (asked.subject_type, asked.subject_id)),
                    (SELECT ARRAY[l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month] FROM ql3.limits l
                     WHERE (l.subject_type, l.subject_id) = (asked.subject_type, asked.subject_id) ORDER BY l.version DESC LIMIT 1),
                    cardinality(asked.places), moment) AS tally
                FROM (SELECT subject_types[i] AS subject_type, subject_ids[i] AS subject_id, array_agg(i ORDER BY i) AS places
                      FROM generate_series(1, events) i WHERE limited_flags[i] AND statuses[i] = 'recorded' GROUP BY 1, 2) asked
            ), stored AS (
                UPDATE ql3.limit_usage u
                SET counted_at = (c.tally).counted_at, admitted = (c.tally).counts, refusal_rows = (c.tally).refusals
                FROM counted c
                WHERE (u.subject_type, u.subject_id) = (c.subject_type, c.subject_id) AND (c.tally).admitted + (c.tally).refusal_rows > 0
            )
            SELECT c.places, (c.tally).* FROM counted c WHERE (c.tally).admitted < cardinality(c.places)
        LOOP
            FOR i IN limited.admitted + 1..cardinality(limited.places) LOOP
                place := limited.places[i];
                retry_afters[place] := limited.retry_after;
                IF i <= limited.admitted + limited.refusal_rows THEN
                    statuses[place] := 'limit_recorded';
                    outcomes[place] := 'denied';
                    reason_codes[place] := 'limit_reached';
                ELSE
                    statuses[place] := 'limit_counted';
                    rows_due := rows_due - 1;
                END IF;
            END LOOP;
        END LOOP;
    END IF;

    INSERT INTO ql3.security_audit_events (
        event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, enforced, details)
    SELECT event_ids[i], dated, coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
           subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
           project_versions[i], binding_versions[i], enforced_flags[i], details_texts[i]::jsonb
    FROM generate_series(1, events) i WHERE statuses[i] IN ('recorded', 'limit_recorded');
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> rows_due THEN
        RAISE 'the audit stored % of % rows', written, rows_due;
    END IF;
END
$$;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{record_events_v2}');
