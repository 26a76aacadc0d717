-- The part of a commit that needs its subjects' turns: `used`, limits, budgets and approvals. The arguments and
-- `statuses` are those of record_events_v2, whose settings it runs under. `just_used` is as answer_used takes it.
CREATE FUNCTION ql3.settle_in_turn(
    event_ids uuid[], operation_ids text[], project_ids text[], subject_types text[], subject_ids text[],
    authentication_ids text[], limited_flags boolean[], subjects text[], conditions jsonb[], further jsonb,
    limited_projects text[], missed_turns text[], moment timestamptz,
    INOUT statuses text[], INOUT outcomes text[], INOUT reason_codes text[], INOUT details_texts text[],
    OUT retry_afters float8[], OUT just_used text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events CONSTANT integer := cardinality(event_ids);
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
    just_used := '{}';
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
            CONTINUE;
        END IF;

        IF answers[place] IS NOT NULL THEN
            IF subjects[place] = ANY (just_users) THEN
                answers[place] := (ql3.answer_used(
                    subjects[place:place], conditions[place:place], further -> 'watches', just_used, moment))[1];
            END IF;
            IF (answers[place] LIKE conditions[place] ->> 'assumed') IS NOT TRUE THEN
                statuses[place] := 'misjudged:' || answers[place];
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
        END IF;
    END LOOP;
END
$$;
