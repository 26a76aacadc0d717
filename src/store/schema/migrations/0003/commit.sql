-- The request path's one write.

-- Commits that count or spend something of one subject, named TYPE:ID, take turns by locking its row here.
CREATE TABLE ql3.turns (holder text COLLATE "C" PRIMARY KEY) WITH (vacuum_truncate = off);

-- Returns those of `holders` whose turn it did not get, having waited for `patience`. A lock makes no new version of a row.
CREATE FUNCTION ql3.take_turns(holders text[], patience text) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1500ms'
AS $$
BEGIN
    PERFORM set_config('lock_timeout', patience, true) WHERE patience IS NOT NULL;
    BEGIN
        INSERT INTO ql3.turns SELECT unnest(holders) ORDER BY 1
        ON CONFLICT (holder) DO UPDATE SET holder = excluded.holder WHERE false;
        RETURN '{}';
    EXCEPTION WHEN lock_not_available THEN
        -- That let go of them all, and took back any new row.
    END;
    BEGIN
        INSERT INTO ql3.turns SELECT unnest(holders) ORDER BY 1 ON CONFLICT DO NOTHING;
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
-- `change_stamp`, and is NULL when nothing did.
--
-- A new argument would mean dropping the function, which fails the calls that wait for that migration. So whatever else a
-- batch needs is one more JSON object at the end of `details_texts`. Its `conditions` have, for each event, null or an
-- object with a field for each condition that is settled in the subject's turn, as a limit is. Its `patience` is how long
-- to wait for a turn.
--
-- `statuses` has one of these for each event:
--
--   recorded         its row is written as it was sent
--   stale            its cached facts have changed, or its `holds_until` has passed; there is no row
--   busy             its subject's turn did not come in time; there is no row
--   limit_recorded   its subject is past a limit, and the row says so
--   limit_counted    the same, but the window has had its rows
--   granted:ID       it has used up this approval, and the row says `allowed`
--   denied:ID        this approval was denied, and the row says so
--   pending:ID       it waits for this approval
--   opened:ID        the same, and the approval is new
--   unwritten_…      recorded, denied or pending, but with no row, since its conditions say `past_budget`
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
    takes_turns CONSTANT boolean := cardinality(details_texts) > events OR true = ANY (limited_flags);
    further jsonb;
    conditions jsonb[];
    missed_turns text[];
    dated timestamptz;
    moment timestamptz;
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
    statuses := array_fill('recorded'::text, ARRAY[events]);
    IF takes_turns THEN
        further := details_texts[events + 1];
        conditions := ARRAY(SELECT nullif(c, 'null') FROM jsonb_array_elements(further -> 'conditions') c);
        missed_turns := ql3.take_turns(ARRAY(
            SELECT DISTINCT subject_types[i] || ':' || subject_ids[i] FROM generate_series(1, events) i
            WHERE limited_flags[i] OR conditions[i] IS NOT NULL), further ->> 'patience');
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

    IF takes_turns THEN
        DECLARE
            places integer[];
            place integer;
            approval record;
            tally ql3.limit_tally;
        BEGIN
            retry_afters := array_fill(NULL::float8, ARRAY[events]);
            -- A subject's events that only count are settled together. One with conditions is settled alone, and sees
            -- what those before it did. Nothing is spent until every step has let it pass.
            FOR places IN
                SELECT array_agg(i ORDER BY i) FROM generate_series(1, events) i
                WHERE statuses[i] = 'recorded' AND (limited_flags[i] OR conditions[i] IS NOT NULL)
                GROUP BY subject_types[i], subject_ids[i], CASE WHEN conditions[i] IS NOT NULL THEN i END ORDER BY min(i)
            LOOP
                place := places[1];
                IF subject_types[place] || ':' || subject_ids[place] = ANY (missed_turns) THEN
                    FOREACH place IN ARRAY places LOOP
                        statuses[place] := 'busy';
                    END LOOP;
                    rows_due := rows_due - cardinality(places);
                    CONTINUE;
                END IF;

                IF conditions[place] ? 'approval' THEN
                    approval := ql3.find_or_open_approval(
                        event_ids[place], subject_types[place] || ':' || subject_ids[place], authentication_ids[place],
                        project_ids[place], operation_ids[place], conditions[place] -> 'approval', moment);
                    CONTINUE WHEN approval.state IS NULL;
                    statuses[place] := approval.state || ':' || approval.id;
                    details_texts[place] := coalesce(details_texts[place], '{}')::jsonb || jsonb_build_object('approval', approval.noted);
                    CONTINUE WHEN approval.state IN ('pending', 'opened');
                    outcomes[place] := CASE approval.state WHEN 'granted' THEN 'allowed' ELSE 'denied' END;
                    reason_codes[place] := 'approval_' || approval.state;
                    CONTINUE WHEN approval.state <> 'granted';
                END IF;

                IF limited_flags[place] THEN
                    tally := ql3.spend_limit(subject_types[place], subject_ids[place], cardinality(places), moment);
                    FOR i IN tally.admitted + 1..cardinality(places) LOOP
                        retry_afters[places[i]] := tally.retry_after;
                        IF i <= tally.admitted + tally.refusal_rows THEN
                            statuses[places[i]] := 'limit_recorded';
                            outcomes[places[i]] := 'denied';
                            reason_codes[places[i]] := 'limit_reached';
                        ELSE
                            statuses[places[i]] := 'limit_counted';
                            rows_due := rows_due - 1;
                        END IF;
                    END LOOP;
                END IF;

                IF statuses[place] ^@ 'granted:' THEN
                    UPDATE ql3.approvals a SET used_by = event_ids[place] WHERE a.approval_id = approval.id;
                END IF;
            END LOOP;

            FOR i IN 1..events LOOP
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
    WHERE statuses[i] NOT IN ('stale', 'busy', 'limit_counted') AND NOT statuses[i] ^@ 'unwritten_';
    -- A trigger can swallow a row without an error.
    GET DIAGNOSTICS written = ROW_COUNT;
    IF written <> rows_due THEN
        RAISE 'the audit stored % of % rows', written, rows_due;
    END IF;
END
$$;
