-- The commit's steps for a request that needs an approval. Each runs in the turn of the subject that asks.

DROP FUNCTION ql3.record_held_event;
DROP TABLE ql3.approval_lock;
DELETE FROM ql3.declared_rights WHERE object = 'ql3.record_held_event';

-- An approval's `digest` goes into the audit and the ledger, whose readers must not be able to test a guess at the
-- request against it. So it covers a random salt too, which stays here with the request. One that can no longer be
-- used needs none.
ALTER TABLE ql3.approvals ADD salt bytea;
UPDATE ql3.approvals SET salt = uuid_send(gen_random_uuid()) WHERE used_by IS NULL AND requested_at > now() - 2 * lifetime;
UPDATE ql3.approvals SET digest = sha256(salt || digest) WHERE salt IS NOT NULL;

ALTER TABLE ql3.approvals
    -- Alike for a call's rounds, and for requests that differ only in their `parts` or their session.
    ADD gist bytea,
    -- A keyed hash of each bound header, cookie and key of `_meta`, by its name.
    ADD parts jsonb,
    ADD session bytea,
    ADD is_first_call boolean NOT NULL DEFAULT false,
    -- What kept it from fitting another approval that was open when it was asked for.
    ADD differs text[],
    -- Set for an answer to the server: the approval of the call that may have asked.
    ADD follows uuid,
    -- Set for a call that is repeated with answers: the approvals of the rounds that led to it. A client that was
    -- refused starts again at the first, so its decision holds once for each of those too.
    ADD earlier_rounds uuid[],
    ADD repeated_rounds uuid[] NOT NULL DEFAULT '{}',
    ADD last_ran_at timestamptz,
    -- To within a second, when an MCP client last sent the call again while it was pending.
    ADD repeated_at timestamptz,
    DROP CONSTRAINT is_small,
    ADD CONSTRAINT is_small CHECK (
        octet_length(method || host || target || headers || coalesce(tool, '')) <= 163840 AND octet_length(body) <= 1048576) NOT VALID;

-- A subject keeps 200 approvals. Read from the newest, the scan ends before the deleted ones, which an old snapshot
-- keeps in the index. BETWEEN leaves the planner no other index to choose. `state` is NULL once it has ended.
CREATE FUNCTION ql3.kept_approvals(asker text, moment timestamptz)
RETURNS TABLE (
    id uuid, digest bytea, salt bytea, requested_at timestamptz, state text, approver text, reason text, gist bytea, parts jsonb,
    session bytea, is_first_call boolean, differs text[], earlier_rounds uuid[], repeated_rounds uuid[], last_ran_at timestamptz)
LANGUAGE sql STABLE
AS $$
    SELECT a.approval_id, a.digest, a.salt, a.requested_at,
           CASE WHEN a.used_by IS NULL AND moment < coalesce(d.decided_at, a.requested_at) + a.lifetime
                THEN nullif(coalesce(d.state, 'pending'), 'withdrawn') END,
           d.decided_by, d.reason, a.gist, a.parts,
           a.session, a.is_first_call, a.differs, a.earlier_rounds, a.repeated_rounds, a.last_ran_at
    FROM (SELECT * FROM ql3.approvals a WHERE a.subject BETWEEN asker AND asker
          ORDER BY a.subject DESC, a.requested_at DESC LIMIT 200) a
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.current_decisions d WHERE d.approval_id = a.approval_id AND a.used_by IS NULL LIMIT 1) d ON true
$$;

-- Finds the approval that fits a request, or opens one with the id of the request's audit row. `state` is granted,
-- denied, pending or opened, or NULL where the subject has too many pending. `noted` is the row's `details.approval`,
-- and `remark` is for the caller. `earlier_round` is set where the request only repeats a round that led to this approval.
CREATE FUNCTION ql3.find_or_open_approval(
    event_id uuid, asker text, authentication text, project text, operation text, asked jsonb, moment timestamptz,
    OUT id uuid, OUT state text, OUT noted jsonb, OUT remark jsonb, OUT earlier_round uuid, OUT in_session bytea)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off
AS $$
DECLARE
    max_pending CONSTANT integer := 20;
    max_kept CONSTANT integer := 200;
    key CONSTANT bytea := (SELECT k.key FROM ql3.hash_key k WHERE k.only_row);
    request_digest CONSTANT bytea := decode(asked ->> 'digest', 'hex');
    its_gist CONSTANT bytea := decode(asked ->> 'gist', 'hex');
    its_lifetime CONSTANT interval := make_interval(secs => (asked ->> 'lifetime_seconds')::float8);
    its_parts CONSTANT jsonb := (
        SELECT coalesce(jsonb_object_agg(p.name, encode(ql3.keyed_hash(key, p.digest), 'hex')), '{}')
        FROM jsonb_each_text(asked -> 'parts') p (name, digest));
    claim ql3.mcp_sessions;
    is_first boolean;
    rounds uuid[];
    near_miss text[];
    recorded_digest bytea;
    approver text;
    reason text;
BEGIN
    in_session := ql3.keyed_hash(key, asked ->> 'session');
    SELECT * INTO claim FROM ql3.mcp_sessions s WHERE s.session = in_session;
    is_first := coalesce(claim.stage = 'new', false);

    WITH alike AS (
        SELECT k.*, k.digest = sha256(k.salt || request_digest) AS is_same FROM ql3.kept_approvals(asker, moment) k
        WHERE coalesce(k.gist = its_gist AND k.parts = its_parts, true)
          AND (k.session IS NOT DISTINCT FROM in_session OR (k.is_first_call AND is_first)))
    SELECT k.id, k.state, k.approver, k.reason, k.digest, k.differs, e.id
    INTO id, state, approver, reason, recorded_digest, near_miss, earlier_round
    FROM alike k
    LEFT JOIN alike e ON NOT k.is_same AND e.is_same AND e.id = ANY (k.earlier_rounds) AND e.id <> ALL (k.repeated_rounds)
    WHERE k.state IS NOT NULL AND (k.is_same OR e.id IS NOT NULL)
    ORDER BY k.is_same DESC, k.state <> 'granted' AND NOT k.is_same, k.state LIMIT 1;

    IF state = 'denied' AND earlier_round IS NOT NULL THEN
        -- Once it has been told, the caller may ask again, with another answer.
        PERFORM ql3.use_approval(id, earlier_round, NULL, NULL, moment);
    ELSIF state = 'pending' AND asked ->> 'tool' IS NOT NULL THEN
        UPDATE ql3.approvals a SET repeated_at = moment
        WHERE a.approval_id = id AND coalesce(a.repeated_at, a.requested_at) < moment - interval '1 second';
    ELSIF state IS NULL THEN
        IF max_pending <= (SELECT count(*) FROM ql3.kept_approvals(asker, moment) k WHERE k.state = 'pending') THEN
            RETURN;
        END IF;
        SELECT nullif(ARRAY(
            SELECT name FROM jsonb_object_keys(k.parts || its_parts) name WHERE k.parts -> name IS DISTINCT FROM its_parts -> name
            UNION SELECT 'mcp-session-id' WHERE k.session IS DISTINCT FROM in_session AND NOT (k.is_first_call AND is_first)
            ORDER BY 1 LIMIT 8), '{}')
        INTO near_miss FROM ql3.kept_approvals(asker, moment) k
        WHERE k.gist = its_gist AND k.state IN ('granted', 'pending') ORDER BY k.state, k.requested_at DESC LIMIT 1;
        IF asked ->> 'kind' = 'later_round' THEN
            WITH ran AS (
                SELECT * FROM ql3.kept_approvals(asker, moment) k
                WHERE k.gist = its_gist AND k.parts = its_parts AND k.last_ran_at > moment - its_lifetime)
            SELECT coalesce(array_agg(r.id ORDER BY r.last_ran_at), '{}') INTO rounds FROM ran r
            WHERE r.last_ran_at >= (SELECT max(f.last_ran_at) FROM ran f WHERE f.earlier_rounds IS NULL);
        END IF;

        DELETE FROM ql3.approvals a WHERE a.approval_id = (
            SELECT k.id FROM ql3.kept_approvals(asker, moment) k ORDER BY k.state IS NULL, k.requested_at DESC OFFSET max_kept - 1);
        INSERT INTO ql3.approvals (
            approval_id, digest, salt, subject, authentication_id, project_id, operation_id,
            method, host, target, headers, tool, body, requested_at, lifetime, notify_at,
            gist, parts, session, is_first_call, differs, follows, earlier_rounds, conditions)
        SELECT event_id, sha256(salt || request_digest), salt, asker, authentication, project, operation,
               asked ->> 'method', asked ->> 'host', asked ->> 'target', asked ->> 'headers', asked ->> 'tool',
               decode(asked ->> 'body', 'base64'), moment, its_lifetime, moment,
               its_gist, its_parts, in_session, is_first, near_miss,
               CASE WHEN asked ->> 'kind' = 'answer' THEN claim.approved_call END, rounds, asked -> 'conditions'
        FROM uuid_send(gen_random_uuid()) salt
        RETURNING approval_id, 'opened', digest INTO id, state, recorded_digest;
    END IF;
    noted := jsonb_strip_nulls(jsonb_build_object(
        'id', id, 'approver', approver, 'digest', encode(recorded_digest, 'hex'), 'repeats', earlier_round));
    remark := nullif(jsonb_strip_nulls(CASE state WHEN 'denied' THEN jsonb_build_object('reason', reason)
                                                  ELSE jsonb_build_object('differs', near_miss) END), '{}');
END
$$;

-- Spends what find_or_open_approval found. With no `event_id`, nothing runs.
CREATE FUNCTION ql3.use_approval(id uuid, earlier_round uuid, in_session bytea, event_id uuid, moment timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    call uuid;
BEGIN
    UPDATE ql3.approvals a SET repeated_rounds = a.repeated_rounds || earlier_round
    WHERE a.approval_id = id AND earlier_round IS NOT NULL;
    UPDATE ql3.approvals a SET used_by = coalesce(a.used_by, event_id), last_ran_at = moment
    WHERE a.approval_id = coalesce(earlier_round, id) AND event_id IS NOT NULL
    -- An answer names no tool, and starts nothing that could ask a question.
    RETURNING CASE WHEN a.tool IS NOT NULL THEN a.approval_id END INTO call;
    UPDATE ql3.mcp_sessions s SET stage = 'used', approved_call = coalesce(call, s.approved_call) WHERE s.session = in_session;
END
$$;

-- What has become of each call that a gate keeps open: `pending`, `cancelled`, or `settled` once it is worth deciding
-- again. One snapshot shows both, so a call that was cancelled before its grant is never seen as settled. With no
-- session, clients use the same ids again, and only a cancellation of the last `seconds` counts.
--
-- Some MCP clients give up on a call and leave its request open. If they have sent it again in the `held_seconds` since
-- it was held, the decision is the repeat's. Otherwise it would run unheard, and the repeat would ask to run it again.
CREATE FUNCTION ql3.look_at_waiting_calls(
    approval_ids uuid[], sessions text[], calls text[], seconds float8[], held_seconds float8[])
RETURNS TABLE (state text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    key CONSTANT bytea := (SELECT k.key FROM ql3.hash_key k WHERE k.only_row);
BEGIN
    RETURN QUERY
    SELECT CASE WHEN (SELECT s.is_closed FROM ql3.mcp_sessions s WHERE s.session = ql3.keyed_hash(key, w.session))
                  OR (SELECT w.session IS NOT NULL OR c.cancelled_at >= now() - make_interval(secs => w.waited)
                      FROM ql3.cancelled_calls c WHERE c.subject = a.subject AND c.call = ql3.keyed_hash(key, w.call))
                THEN 'cancelled'
                WHEN now() < a.requested_at + a.lifetime
                 AND (SELECT d.state FROM ql3.approval_decisions d WHERE d.approval_id = w.id) IS NULL THEN 'pending'
                -- The margin keeps a call that was itself the repeat from cancelling itself.
                WHEN a.repeated_at > now() - make_interval(secs => w.held - 0.5) THEN 'cancelled'
                ELSE 'settled' END
    FROM unnest(approval_ids, sessions, calls, seconds, held_seconds) WITH ORDINALITY AS w (id, session, call, waited, held, place)
    LEFT JOIN LATERAL (
        SELECT a.subject, a.requested_at, a.lifetime, a.repeated_at FROM ql3.approvals a WHERE a.approval_id = w.id LIMIT 1) a ON true
    ORDER BY w.place;
END
$$;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{look_at_waiting_calls}');
