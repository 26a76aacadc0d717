-- The request path's one write.

-- Confirms what each decision rests on, and writes the rows of those that stand, in one transaction.
--
-- `known_stamp` is the gate's position in fact_changes. `changed` lists what came after it, up to
-- `change_stamp`, and is NULL when nothing did. `change_stamp` may then be NULL too.
--
-- `limited_flags` mark the events whose subject or project has a limit. Only one that is admitted counts against it.
--
-- A new argument would mean dropping the function, which fails the calls that wait for that migration. So whatever else a
-- batch needs is one more JSON object at the end of `details_texts`. Its `conditions` have, for each event, null or an
-- object with a field for each condition that is settled in the subject's turn, as a limit is. Its `patience` is how long
-- to wait for a turn, its `watches` are for answer_used, and its `sessions` for settle_sessions.
--
-- `statuses` has one of these for each event, and then the lines of write_counters if there was a counter:
--
--   recorded         its row is written as it was sent
--   stale            its cached facts have changed, or its `holds_until` has passed; there is no row
--   busy             its subject's or its project's turn did not come in time; there is no row
--   misjudged:LETTERS  answer_used gives these, which do not fit the pattern `assumed`; there is no row
--   limit_recorded   it would pass a limit, and the row says so
--   limit_counted    the same, but the window has had its rows
--   granted:ID       it has used up this approval, and the row says `allowed`
--   denied:ID        this approval was denied, and the row says so
--   pending:ID       it waits for this approval
--   opened:ID        the same, and the approval is new
--   unwritten_…      recorded, denied or pending, but with no row, since its conditions say `past_budget`
--   unwritten_session:WHY  see settle_sessions
--
-- The status of an approval may be followed by a line with a remark for the caller.
CREATE OR REPLACE FUNCTION ql3.record_events_v2(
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
    further jsonb;
    takes_turns boolean;
    conditions jsonb[];
    -- TYPE:ID, for each event.
    subjects text[];
    limited_projects text[];
    holders text[];
    missed_turns text[];
    is_watched boolean;
    just_used text[];
    dated timestamptz;
    moment timestamptz;
    with_row text[];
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
    statuses := array_fill('recorded'::text, ARRAY[events]);

    -- Most batches have nothing to settle. One statement finds that out and writes them all, or else writes none.
    IF cardinality(details_texts) = events AND false = ALL (limited_flags) THEN
        INSERT INTO ql3.security_audit_events (
            event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
            outcome, reasons, project_version, binding_version, enforced, details)
        SELECT event_ids[i], (SELECT greatest(clock_timestamp(), (SELECT f.moment FROM ql3.audit_floor f))),
               coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
               subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
               project_versions[i], binding_versions[i], enforced_flags[i], details_texts[i]::jsonb
        FROM generate_series(1, events) i
        WHERE known_stamp = (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1)
          AND (SELECT clock_timestamp() >= ANY (holds_until)) IS NOT TRUE
          AND NOT EXISTS (SELECT FROM ql3.watched_operations w WHERE w.operation_id = ANY (operation_ids) AND w.until > now());
        GET DIAGNOSTICS written = ROW_COUNT;
        IF written = events AND FOUND THEN
            RETURN;
        ELSIF FOUND THEN
            RAISE 'the audit stored too few rows';
        END IF;
    END IF;

    further := details_texts[events + 1];
    takes_turns := coalesce(further ? 'conditions', false) OR true = ANY (limited_flags);
    -- All locks come before the time is read. Sealing relies on the first, and a limit's window on the rest.
    LOCK TABLE ONLY ql3.security_audit_events IN ROW EXCLUSIVE MODE;
    IF takes_turns THEN
        -- A DISTINCT in one of these would sort the input of all three, and part them from their events.
        SELECT array_agg(e.asked), array_agg(e.subject), array_agg(e.subject) FILTER (WHERE e.is_limited OR e.asked IS NOT NULL)
        INTO conditions, subjects, holders
        FROM (SELECT nullif(further #> ARRAY['conditions', (i - 1)::text], 'null'), subject_types[i] || ':' || subject_ids[i], limited_flags[i]
              FROM generate_series(1, events) i OFFSET 0) e (asked, subject, is_limited);
        IF true = ANY (limited_flags) THEN
            limited_projects := ARRAY(
                SELECT 'project:' || p.id FROM (SELECT DISTINCT project_ids[i] FROM generate_series(1, events) i WHERE limited_flags[i]) p (id)
                WHERE (SELECT ql3.is_in_force(l) FROM ql3.limits l
                       WHERE (l.subject_type, l.subject_id) = ('project', p.id) ORDER BY l.version DESC LIMIT 1));
        END IF;
        missed_turns := ql3.take_turns(limited_projects || holders, further ->> 'patience', (further ? 'congested') IS TRUE);
    END IF;
    -- The time is audit_time(), written out so that one query serves for all.
    SELECT (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1),
           greatest(clock_timestamp(), (SELECT f.moment FROM ql3.audit_floor f WHERE f.only_row)),
           EXISTS (SELECT FROM ql3.watched_operations w WHERE w.operation_id = ANY (operation_ids) AND w.until > now())
    INTO change_stamp, dated, is_watched;
    moment := least(dated, clock_timestamp());
    IF (change_stamp = known_stamp) IS NOT TRUE THEN
        -- A position that the log does not hold says nothing of what has changed since.
        SELECT coalesce(array_agg(DISTINCT c.changed), '{*}') INTO changed FROM ql3.fact_changes c
        WHERE c.number > (SELECT k.number FROM ql3.fact_changes k WHERE k.stamp = known_stamp ORDER BY k.number DESC LIMIT 1)
          AND c.number <= (SELECT k.number FROM ql3.fact_changes k WHERE k.stamp = change_stamp ORDER BY k.number DESC LIMIT 1);
    END IF;

    IF changed IS NOT NULL OR moment >= ANY (holds_until) THEN
        FOR i IN 1..events LOOP
            IF moment >= holds_until[i] OR (cached_flags[i] AND changed &&
                    ARRAY['*', subject_types[i] || ':' || subject_ids[i], 'project:' || project_ids[i],
                          'groups:' || project_ids[i], details_texts[i]::jsonb ->> 'acts_for']) THEN
                statuses[i] := 'stale';
            END IF;
        END LOOP;
    END IF;

    IF further ? 'sessions' THEN
        SELECT * INTO statuses, details_texts FROM ql3.settle_sessions(
            further -> 'sessions', subject_types, subject_ids, missed_turns, moment, statuses, details_texts);
    END IF;

    IF takes_turns THEN
        SELECT * INTO statuses, outcomes, reason_codes, details_texts, retry_afters, just_used FROM ql3.settle_in_turn(
            event_ids, operation_ids, project_ids, subject_types, subject_ids, authentication_ids, limited_flags, subjects,
            conditions, further, limited_projects, missed_turns, moment, statuses, outcomes, reason_codes, details_texts);
    END IF;

    with_row := '{recorded,limit_recorded,granted:,denied:,pending:,opened:}';
    INSERT INTO ql3.security_audit_events (
        event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, enforced, details)
    SELECT event_ids[i], dated, coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
           subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
           project_versions[i], binding_versions[i], enforced_flags[i], details_texts[i]::jsonb
    FROM generate_series(1, events) i
    WHERE statuses[i] ^@ ANY (with_row);
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written < events THEN
        IF written <> (SELECT count(*) FROM unnest(statuses[:events]) status WHERE status ^@ ANY (with_row)) THEN
            RAISE 'the audit stored too few rows';
        END IF;
    END IF;
    IF is_watched OR just_used <> '{}' THEN
        -- Only a role admits under a permission.
        PERFORM ql3.note_permission_uses(ARRAY(
            SELECT CASE WHEN outcomes[i] = 'allowed' AND binding_versions[i] IS NOT NULL
                         AND split_part(statuses[i], ':', 1) IN ('recorded', 'granted')
                        THEN subject_types[i] || ':' || subject_ids[i] END
            FROM generate_series(1, events) i), event_ids, operation_ids, conditions, dated);
    END IF;
END
$$;
