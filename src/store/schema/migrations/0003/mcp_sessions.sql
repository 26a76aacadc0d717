-- Whose each MCP session is, and what has happened in it. The gate never sees a server make or end a session, so all
-- that it knows comes from the requests that name one.

-- No login can read this, so none can test a guess at a session's id or a header's secret against what is kept.
CREATE TABLE ql3.hash_key (only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row), key bytea NOT NULL);
INSERT INTO ql3.hash_key (key) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

CREATE FUNCTION ql3.keyed_hash(key bytea, digest text) RETURNS bytea
LANGUAGE sql IMMUTABLE
AS $$ SELECT substr(sha256(key || decode(digest, 'hex')), 1, 16) $$;

CREATE TABLE ql3.mcp_sessions (
    session        bytea PRIMARY KEY,
    subject        text COLLATE "C" NOT NULL,
    -- A subject's claims are numbered from 1, so the highest number is their count.
    number         integer NOT NULL,
    -- `new`: it was seen from its handshake on, and has only connected and listed.
    stage          text NOT NULL DEFAULT 'unknown' CHECK (stage IN ('unknown', 'new', 'used')),
    -- The approval of the last approved call that began in it.
    approved_call  uuid,
    is_closed      boolean NOT NULL DEFAULT false,
    -- It may be live until then. Afterwards it still stays, until its subject needs the room.
    forgettable_at timestamptz NOT NULL,
    UNIQUE (subject, number)
) WITH (vacuum_truncate = off);
CREATE INDEX mcp_sessions_by_end ON ql3.mcp_sessions (subject, forgettable_at);

-- A cancellation may reach another gate than the call that waits.
CREATE TABLE ql3.cancelled_calls (
    subject      text COLLATE "C" NOT NULL,
    call         bytea NOT NULL,
    cancelled_at timestamptz NOT NULL,
    PRIMARY KEY (subject, call)
) WITH (vacuum_truncate = off);

-- Runs in the subject's turn. Returns NULL, or why the session was not claimed.
CREATE FUNCTION ql3.claim_session(claimed bytea, asker text, moment timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off
AS $$
DECLARE
    max_claims CONSTANT integer := 200000;
    place integer;
BEGIN
    -- Another subject may be claiming it in its own turn. Waiting for that could deadlock two batches.
    IF NOT pg_try_advisory_xact_lock(('x' || encode(substr(claimed, 1, 8), 'hex'))::bit(64)::bigint) THEN
        RETURN 'needs_turn';
    END IF;
    IF EXISTS (SELECT FROM ql3.mcp_sessions s WHERE s.session = claimed) THEN
        RETURN 'needs_turn';
    END IF;
    SELECT s.number + 1 INTO place FROM ql3.mcp_sessions s WHERE s.subject = asker ORDER BY s.number DESC LIMIT 1;
    IF place > max_claims THEN
        DELETE FROM ql3.mcp_sessions s WHERE s.session = (
            SELECT o.session FROM ql3.mcp_sessions o WHERE o.subject = asker AND o.forgettable_at <= moment
            ORDER BY o.forgettable_at LIMIT 1)
        RETURNING s.number INTO place;
        IF NOT FOUND THEN
            RETURN 'exhausted';
        END IF;
    END IF;
    INSERT INTO ql3.mcp_sessions (session, subject, number, forgettable_at)
    VALUES (claimed, asker, coalesce(place, 1), moment + interval '8 days');
    RETURN NULL;
END
$$;

-- The commit's step for the events that name a session or cancel a call. It adds the session's keyed hash to each row.
--
-- Most messages change nothing, and are confirmed with no turn. An event that cannot stand gets no row, and the status
-- `unwritten_session:` with one of these, on which the gate decides again:
--
--   needs_turn       it changes the session, and was not sent with `in_turn`
--   foreign          the session is another subject's
--   exhausted        the subject has as many sessions as it may, and all could be live
--   holds_answers    it is an answer, and an approved call may be running
CREATE FUNCTION ql3.settle_sessions(
    sessions jsonb, subject_types text[], subject_ids text[], missed_turns text[], moment timestamptz,
    INOUT statuses text[], INOUT details_texts text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key CONSTANT bytea := (SELECT k.key FROM ql3.hash_key k WHERE k.only_row);
    sent record;
    asker text;
    claim ql3.mcp_sessions;
    next_stage text;
    verdict text;
BEGIN
    FOR sent IN
        SELECT s.place, ql3.keyed_hash(key, s.id) AS session, s.step, s.cancels, s.in_turn
        FROM jsonb_to_recordset(sessions) s (place integer, id text, step text, cancels text, in_turn boolean)
    LOOP
        IF sent.session IS NOT NULL THEN
            details_texts[sent.place] := '{"session":"' || encode(sent.session, 'hex') || '"'
                                         || coalesce(',' || substr(details_texts[sent.place], 2), '}');
        END IF;
        asker := subject_types[sent.place] || ':' || subject_ids[sent.place];
        CONTINUE WHEN sent.step IS NULL OR statuses[sent.place] <> 'recorded' OR (sent.in_turn AND asker = ANY (missed_turns));

        verdict := NULL;
        IF sent.session IS NOT NULL THEN
            SELECT * INTO claim FROM ql3.mcp_sessions s WHERE s.session = sent.session;
            next_stage := CASE WHEN sent.step IN ('call', 'answer') THEN 'used'
                               WHEN sent.step = 'begin' AND claim.stage IS DISTINCT FROM 'used' THEN 'new'
                               ELSE coalesce(claim.stage, 'unknown') END;
            IF claim.subject <> asker THEN
                verdict := 'foreign';
            ELSIF sent.step = 'answer' AND claim.approved_call IS NOT NULL THEN
                verdict := 'holds_answers';
            ELSIF claim.stage = next_stage AND claim.forgettable_at > moment + interval '7 days' AND sent.step <> 'close' THEN
                NULL;
            ELSIF NOT sent.in_turn THEN
                verdict := 'needs_turn';
            ELSE
                IF claim.session IS NULL THEN
                    verdict := ql3.claim_session(sent.session, asker, moment);
                END IF;
                UPDATE ql3.mcp_sessions s
                SET stage = next_stage, is_closed = (sent.step = 'close'),
                    forgettable_at = moment + CASE sent.step WHEN 'close' THEN interval '1 hour' ELSE interval '8 days' END
                WHERE s.session = sent.session AND verdict IS NULL;
            END IF;
        END IF;

        IF verdict IS NOT NULL THEN
            statuses[sent.place] := 'unwritten_session:' || verdict;
        ELSIF sent.cancels IS NOT NULL AND sent.in_turn THEN
            DELETE FROM ql3.cancelled_calls c WHERE c.subject = asker AND c.call IN (
                SELECT o.call FROM ql3.cancelled_calls o WHERE o.subject = asker ORDER BY o.cancelled_at DESC OFFSET 999);
            INSERT INTO ql3.cancelled_calls VALUES (asker, ql3.keyed_hash(key, sent.cancels), moment)
            ON CONFLICT (subject, call) DO UPDATE SET cancelled_at = excluded.cancelled_at;
        END IF;
    END LOOP;
END
$$;
