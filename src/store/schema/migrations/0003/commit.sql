-- The request path's one write.

-- Commits that count or spend something of one subject or project, named TYPE:ID, take turns by locking its row here.
CREATE TABLE ql3.turns (holder text COLLATE "C" PRIMARY KEY) WITH (vacuum_truncate = off);

-- Returns those of `holders` whose turn it did not get, having waited for `patience`. A lock makes no new version of a row.
CREATE FUNCTION ql3.take_turns(holders text[], patience text) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1500ms'
AS $$
BEGIN
    IF patience IS NOT NULL THEN
        patience := set_config('lock_timeout', patience, true);
    END IF;
    BEGIN
        INSERT INTO ql3.turns SELECT unnest(holders) COLLATE "C" ORDER BY 1
        ON CONFLICT (holder) DO UPDATE SET holder = excluded.holder WHERE false;
        RETURN '{}';
    EXCEPTION WHEN lock_not_available THEN
        -- That let go of them all, and took back any new row.
    END;
    BEGIN
        INSERT INTO ql3.turns SELECT unnest(holders) COLLATE "C" ORDER BY 1 ON CONFLICT DO NOTHING;
    EXCEPTION WHEN lock_not_available THEN
    END;
    RETURN ARRAY(SELECT unnest(holders) EXCEPT
                 SELECT holder FROM (SELECT holder FROM ql3.turns WHERE holder = ANY (holders) FOR UPDATE SKIP LOCKED) had);
END
$$;

-- A transaction keeps its locks while it waits for a synchronous standby, and each gate would wait for the others' waits.
-- So one that took turns commits on the primary alone, and the gate then calls await_standby with what this returned.
-- It returns NULL, and changes nothing, where a commit waits for no standby.
CREATE FUNCTION ql3.put_off_standby() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') = 'local' THEN
        RETURN NULL;
    END IF;
    PERFORM set_config('synchronous_commit', 'local', true);
    RETURN pg_postmaster_start_time();
END
$$;

-- Once its transaction has committed, the standby has every earlier commit of this server too.
CREATE FUNCTION ql3.await_standby(server_started timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    mark CONSTANT text := pg_current_xact_id();
BEGIN
    -- A pooler may have moved on to another server.
    IF server_started IS DISTINCT FROM pg_postmaster_start_time() OR current_setting('synchronous_commit') = 'off' THEN
        RAISE 'the server or its settings changed before a commit was confirmed';
    END IF;
    PERFORM set_config('client_min_messages', 'warning', true) WHERE current_setting('client_min_messages') = 'error';
    -- A commit that wrote nothing would not wait.
    INSERT INTO ql3.turns VALUES (mark);
    DELETE FROM ql3.turns WHERE holder = mark;
END
$$;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{put_off_standby, await_standby}');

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
    rows_due integer;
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
            RAISE 'the audit stored % of % rows', written, events;
        END IF;
    END IF;

    further := details_texts[events + 1];
    takes_turns := coalesce(further ? 'conditions', false) OR true = ANY (limited_flags);
    just_used := '{}';
    rows_due := events;
    -- All locks come before the time is read. Sealing relies on the first, and a limit's window on the rest.
    LOCK TABLE ONLY ql3.security_audit_events IN ROW EXCLUSIVE MODE;
    IF takes_turns THEN
        SELECT array_agg(e.asked), array_agg(e.subject), array_agg(DISTINCT e.subject) FILTER (WHERE e.is_limited OR e.asked IS NOT NULL)
        INTO conditions, subjects, holders
        FROM (SELECT nullif(further #> ARRAY['conditions', (i - 1)::text], 'null'), subject_types[i] || ':' || subject_ids[i], limited_flags[i]
              FROM generate_series(1, events) i OFFSET 0) e (asked, subject, is_limited);
        IF true = ANY (limited_flags) THEN
            limited_projects := ARRAY(
                SELECT 'project:' || p.id FROM (SELECT DISTINCT project_ids[i] FROM generate_series(1, events) i WHERE limited_flags[i]) p (id)
                WHERE (SELECT num_nonnulls(l.per_second, l.per_minute, l.per_hour, l.per_day, l.per_month) > 0 FROM ql3.limits l
                       WHERE (l.subject_type, l.subject_id) = ('project', p.id) ORDER BY l.version DESC LIMIT 1));
        END IF;
        missed_turns := ql3.take_turns(limited_projects || holders, further ->> 'patience');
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
                rows_due := rows_due - 1;
            END IF;
        END LOOP;
    END IF;

    IF further ? 'sessions' THEN
        SELECT * INTO statuses, details_texts, rows_due FROM ql3.settle_sessions(
            further -> 'sessions', subject_types, subject_ids, missed_turns, moment, statuses, details_texts, rows_due);
    END IF;

    IF takes_turns THEN
        DECLARE
            refusal_rows_per_window CONSTANT integer := 3;
            -- The counters are read together, spent in the arrays of their fields, and written together.
            counters ql3.counter[];
            names text[];
            rooms numeric[];
            refusals integer[];
            refused_until timestamptz[];
            -- An event's places among them.
            of_subject integer;
            of_project integer;
            of_budget integer;
            amount numeric;
            fullest record;
            answers text[];
            just_users text[];
            approval record;
        BEGIN
            retry_afters := array_fill(NULL::float8, ARRAY[events]);
            IF true = ANY (limited_flags) OR further @? '$.conditions[*].budget' THEN
                SELECT array_agg(c), array_agg(c.name), array_agg(c.room), array_agg(c.refusals), array_agg(c.refused_until)
                INTO counters, names, rooms, refusals, refused_until
                FROM (SELECT k.type, k.id, k.budget, min(k.rates)
                      FROM generate_series(1, events) i, LATERAL (
                          SELECT subject_types[i], subject_ids[i], '', NULL WHERE limited_flags[i]
                          UNION ALL
                          SELECT 'project', project_ids[i], '', NULL WHERE limited_flags[i] AND project_ids[i] IS NOT NULL
                          UNION ALL
                          SELECT subject_types[i], subject_ids[i], conditions[i] ->> 'budget', conditions[i] ->> 'rates'
                          WHERE conditions[i] ? 'budget') k (type, id, budget, rates)
                      GROUP BY 1, 2, 3) k (type, id, budget, rates),
                     ql3.read_counter(k.type, k.id, k.budget, k.rates::bigint[], moment) c;
            END IF;
            IF further ? 'watches' THEN
                answers := ql3.answer_used(subjects, conditions, further -> 'watches', just_used, moment);
            END IF;

            -- Each event sees what those before it did. Nothing is spent until every step has let it pass.
            FOR place IN 1..events LOOP
                CONTINUE WHEN statuses[place] <> 'recorded' OR NOT (limited_flags[place] OR conditions[place] IS NOT NULL);
                of_subject := CASE WHEN limited_flags[place] THEN array_position(names, subjects[place]) END;
                of_project := CASE WHEN limited_flags[place] THEN array_position(names, 'project:' || project_ids[place]) END;
                -- A project may also have been given its limit during the wait.
                IF subjects[place] = ANY (missed_turns) OR (of_project IS NOT NULL AND (
                        names[of_project] = ANY (missed_turns) OR names[of_project] <> ALL (limited_projects))) THEN
                    statuses[place] := 'busy';
                    rows_due := rows_due - 1;
                    CONTINUE;
                END IF;

                IF answers[place] IS NOT NULL THEN
                    IF subjects[place] = ANY (just_users) THEN
                        answers[place] := (ql3.answer_used(
                            subjects[place:place], conditions[place:place], further -> 'watches', just_used, moment))[1];
                    END IF;
                    IF (answers[place] LIKE conditions[place] ->> 'assumed') IS NOT TRUE THEN
                        statuses[place] := 'misjudged:' || answers[place];
                        rows_due := rows_due - 1;
                        CONTINUE;
                    END IF;
                END IF;
                CONTINUE WHEN outcomes[place] <> 'allowed' AND (conditions[place] ? 'approval') IS NOT TRUE;

                -- This comes before the approval, so that nobody is asked about a call that could not run.
                amount := conditions[place] ->> 'amount';
                of_budget := CASE WHEN amount IS NOT NULL
                                  THEN array_position(names, subjects[place] || E'\t' || (conditions[place] ->> 'budget')) END;
                IF rooms[of_subject] < 1 OR rooms[of_project] < 1 OR rooms[of_budget] < amount THEN
                    SELECT k.counter, w.resets_at INTO STRICT fullest
                    FROM (VALUES (of_subject, 1), (of_project, 1), (of_budget, amount)) k (counter, asked),
                         ql3.limit_windows(counters[k.counter]) w
                    WHERE w.used + (counters[k.counter]).room - rooms[k.counter] + k.asked > w.allowed
                    ORDER BY w.resets_at DESC LIMIT 1;
                    retry_afters[place] := extract(epoch FROM fullest.resets_at - moment);
                    outcomes[place] := 'denied';
                    reason_codes[place] := 'limit_reached';
                    IF refused_until[fullest.counter] IS DISTINCT FROM fullest.resets_at THEN
                        refused_until[fullest.counter] := fullest.resets_at;
                        refusals[fullest.counter] := 0;
                    END IF;
                    IF refusals[fullest.counter] >= refusal_rows_per_window THEN
                        statuses[place] := 'limit_counted';
                        rows_due := rows_due - 1;
                        CONTINUE;
                    END IF;
                    refusals[fullest.counter] := refusals[fullest.counter] + 1;
                    statuses[place] := 'limit_recorded';
                    details_texts[place] := nullif(coalesce(details_texts[place], '{}')::jsonb || CASE fullest.counter
                        WHEN of_project THEN '{"limit": "project"}'
                        WHEN of_budget THEN jsonb_build_object('rule', conditions[place] -> 'rule') ELSE '{}' END, '{}');
                    CONTINUE;
                END IF;

                IF conditions[place] ? 'approval' THEN
                    approval := ql3.find_or_open_approval(
                        event_ids[place], subject_types[place] || ':' || subject_ids[place], authentication_ids[place],
                        project_ids[place], operation_ids[place], conditions[place] -> 'approval', moment);
                    CONTINUE WHEN approval.state IS NULL;
                    statuses[place] := concat_ws(E'\n', approval.state || ':' || approval.id, approval.remark);
                    details_texts[place] := coalesce(details_texts[place], '{}')::jsonb || jsonb_build_object('approval', approval.noted);
                    CONTINUE WHEN approval.state IN ('pending', 'opened');
                    outcomes[place] := CASE approval.state WHEN 'granted' THEN 'allowed' ELSE 'denied' END;
                    reason_codes[place] := 'approval_' || approval.state;
                    CONTINUE WHEN approval.state <> 'granted';
                END IF;

                -- It is admitted. The refusals before it were under a lower limit, or for more, so the next get rows again.
                IF of_subject IS NOT NULL THEN
                    rooms[of_subject] := rooms[of_subject] - 1;
                    refusals[of_subject] := 0;
                END IF;
                IF of_project IS NOT NULL THEN
                    rooms[of_project] := rooms[of_project] - 1;
                    refusals[of_project] := 0;
                END IF;
                IF of_budget IS NOT NULL THEN
                    rooms[of_budget] := rooms[of_budget] - amount;
                    refusals[of_budget] := 0;
                END IF;
                IF conditions[place] ? 'use' THEN
                    just_users := just_users || subjects[place];
                    just_used := just_used || (subjects[place] || E'\t' || (conditions[place] ->> 'use'));
                END IF;
                IF statuses[place] ^@ 'granted:' THEN
                    PERFORM ql3.use_approval(approval.id, approval.earlier_round, approval.in_session, event_ids[place], moment);
                END IF;
            END LOOP;
            IF counters IS NOT NULL THEN
                statuses := statuses || ql3.write_counters(counters, rooms, refusals, refused_until, moment);
            END IF;

            FOR i IN 1..CASE WHEN further @? '$.conditions[*].past_budget' THEN events ELSE 0 END LOOP
                IF conditions[i] @> '{"past_budget": true}' AND outcomes[i] <> 'allowed'
                   AND split_part(statuses[i], ':', 1) IN ('recorded', 'denied', 'pending') THEN
                    statuses[i] := 'unwritten_' || statuses[i];
                    rows_due := rows_due - 1;
                END IF;
            END LOOP;
        END;
    END IF;

    INSERT INTO ql3.security_audit_events (
        event_id, occurred_at, request_id, operation_id, project_id, subject_type, subject_id, authentication_id,
        outcome, reasons, project_version, binding_version, enforced, details)
    SELECT event_ids[i], dated, coalesce(request_ids[i], event_ids[i]::text), operation_ids[i], project_ids[i],
           subject_types[i], subject_ids[i], authentication_ids[i], outcomes[i], ARRAY[reason_codes[i]],
           project_versions[i], binding_versions[i], enforced_flags[i], details_texts[i]::jsonb
    FROM generate_series(1, events) i
    WHERE statuses[i] ^@ ANY ('{recorded,limit_recorded,granted:,denied:,pending:,opened:}');
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> rows_due THEN
        RAISE 'the audit stored % of % rows', written, rows_due;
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
