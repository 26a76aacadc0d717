-- Requests that wait for a person's approval. They hold arguments, so they are kept apart from the
-- audit, where only administrators can read them, and not for long.

CREATE TABLE ql3.approvals (
    approval_id       uuid PRIMARY KEY,
    -- Covers the subject, the project, the operation and the six fields of the request.
    digest            bytea NOT NULL CHECK (octet_length(digest) = 32),
    subject           text COLLATE "C" NOT NULL,
    authentication_id text NOT NULL,
    project_id        text COLLATE "C" NOT NULL,
    operation_id      text NOT NULL,
    method            text NOT NULL,
    host              text NOT NULL,
    target            text NOT NULL,
    headers           text NOT NULL,
    tool              text,
    body              bytea NOT NULL,
    requested_at      timestamptz NOT NULL,
    -- How long it waits for a decision, and how long the decision then holds.
    lifetime          interval NOT NULL CHECK (lifetime > '0' AND lifetime <= '1 day'),
    -- The audit row of the one request that it admitted.
    used_by           uuid,
    -- When the webhook is next to be tried. NULL once it has been told.
    notify_at         timestamptz,
    notify_attempts   integer NOT NULL DEFAULT 0,
    CONSTRAINT is_small CHECK (
        octet_length(method || host || target || headers || coalesce(tool, '')) + octet_length(body) <= 163840)
);
CREATE INDEX approvals_by_subject ON ql3.approvals (subject, requested_at);
CREATE INDEX approvals_by_project ON ql3.approvals (project_id, approval_id);
CREATE INDEX approvals_by_age ON ql3.approvals (requested_at);

-- An approval is decided once.
CREATE TABLE ql3.approval_decisions (
    approval_id uuid PRIMARY KEY REFERENCES ql3.approvals ON DELETE CASCADE,
    -- Who asked, which the trigger copies from the approval.
    subject     text COLLATE "C" NOT NULL,
    state       text NOT NULL CHECK (state IN ('granted', 'denied')),
    decided_by  text COLLATE "C" NOT NULL CHECK (octet_length(decided_by) <= 512),
    reason      text,
    decided_at  timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE FUNCTION ql3.check_approval_decision() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT a.subject INTO NEW.subject FROM ql3.approvals a
    WHERE a.approval_id = NEW.approval_id AND a.subject <> NEW.decided_by AND NEW.decided_at < a.requested_at + a.lifetime;
    IF NOT FOUND THEN
        RAISE 'that approval has expired, or is the approver''s own request' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER check_decision BEFORE INSERT ON ql3.approval_decisions
    FOR EACH ROW EXECUTE FUNCTION ql3.check_approval_decision();

-- Held requests take turns on this empty table. Ordinary requests and administrators never wait for it.
CREATE TABLE ql3.approval_lock ();

-- Writes the row of one request that needs an approval, and uses the approval up or opens one, in
-- one transaction. `status` and `retry_after` are those of record_events_v2. `state` is granted,
-- denied or pending, or NULL where the subject has too many pending already.
CREATE FUNCTION ql3.record_held_event(
    has_durable_storage boolean, event_id uuid, request_id text, operation text, project text,
    subject_type text, subject_id text, authentication text, held_reason text,
    project_version integer, binding_version integer, details text, holds_until timestamptz, is_limited boolean,
    request_digest bytea, method text, host text, target text, headers text, tool text, body bytea, lifetime_seconds float8,
    OUT status text, OUT retry_after float8, OUT id uuid, OUT state text, OUT is_new boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    max_pending CONSTANT integer := 20;
    max_kept CONSTANT integer := 200;
    asker CONSTANT text := subject_type || ':' || subject_id;
    moment timestamptz;
    approver text;
    ends timestamptz;
    noted jsonb := coalesce(details, '{}');
BEGIN
    LOCK TABLE ql3.approval_lock IN EXCLUSIVE MODE;
    moment := clock_timestamp();
    SELECT a.approval_id, coalesce(d.state, 'pending'), d.decided_by, coalesce(d.decided_at, a.requested_at) + a.lifetime
    INTO id, state, approver, ends
    FROM ql3.approvals a LEFT JOIN ql3.approval_decisions d USING (approval_id)
    WHERE a.subject = asker AND a.digest = request_digest AND a.used_by IS NULL
      AND moment < coalesce(d.decided_at, a.requested_at) + a.lifetime
    ORDER BY d.state NULLS LAST LIMIT 1;

    is_new := id IS NULL AND max_pending > (
        SELECT count(*) FROM ql3.approvals a LEFT JOIN ql3.approval_decisions d USING (approval_id)
        WHERE a.subject = asker AND d.state IS NULL AND moment < a.requested_at + a.lifetime);
    IF is_new THEN
        -- An approval has the id of the audit row of the request that opened it.
        id := event_id;
        state := 'pending';
    END IF;
    IF id IS NOT NULL THEN
        noted := noted || jsonb_build_object('approval', jsonb_strip_nulls(
            jsonb_build_object('id', id, 'approver', approver, 'digest', encode(request_digest, 'hex'))));
    END IF;

    SELECT r.statuses[1], r.retry_afters[1] INTO status, retry_after FROM ql3.record_events_v2(
        (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1), has_durable_storage,
        ARRAY[event_id], ARRAY[request_id], ARRAY[operation], ARRAY[project],
        ARRAY[subject_type], ARRAY[subject_id], ARRAY[authentication],
        ARRAY[CASE state WHEN 'granted' THEN 'allowed' WHEN 'denied' THEN 'denied' ELSE 'approval_required' END],
        ARRAY[CASE WHEN state IN ('granted', 'denied') THEN 'approval_' || state ELSE held_reason END],
        ARRAY[project_version], ARRAY[binding_version], '{true}', ARRAY[nullif(noted, '{}')::text],
        '{false}', ARRAY[least(holds_until, ends)], ARRAY[is_limited AND coalesce(state = 'granted', false)]) r;

    IF status = 'recorded' AND state = 'granted' THEN
        UPDATE ql3.approvals a SET used_by = event_id WHERE a.approval_id = id;
    ELSIF status = 'recorded' AND is_new THEN
        INSERT INTO ql3.approvals VALUES (
            id, request_digest, asker, authentication, project, operation, method, host, target, headers, tool, body,
            moment, make_interval(secs => lifetime_seconds), NULL, moment);
        DELETE FROM ql3.approvals a WHERE a.approval_id IN (
            SELECT o.approval_id FROM ql3.approvals o LEFT JOIN ql3.approval_decisions d USING (approval_id)
            WHERE o.subject = asker
            ORDER BY o.used_by IS NULL AND moment < coalesce(d.decided_at, o.requested_at) + o.lifetime DESC,
                     o.requested_at DESC
            OFFSET max_kept);
    END IF;
END
$$;

-- The gates' housekeeping. It drops old approvals, notes those that the webhook has been told of,
-- and hands out up to `wanted` that it is yet to be told of, each to one gate at a time.
CREATE FUNCTION ql3.tend_approvals(delivered uuid[], wanted integer)
RETURNS TABLE (id uuid, subject text, project text, operation text, expires_at timestamptz)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1500ms'
AS $$
    DELETE FROM ql3.approvals WHERE approval_id IN (
        SELECT approval_id FROM ql3.approvals WHERE requested_at < now() - interval '7 days'
        LIMIT 1000 FOR UPDATE SKIP LOCKED);
    UPDATE ql3.approvals SET notify_at = NULL WHERE approval_id = ANY (delivered);
    UPDATE ql3.approvals
    SET notify_at = now() + least(interval '6 seconds' * 2 ^ least(notify_attempts, 10), interval '10 minutes'),
        notify_attempts = notify_attempts + 1
    WHERE approval_id IN (
        SELECT a.approval_id FROM ql3.approvals a
        WHERE a.requested_at > now() - interval '1 day' AND a.notify_at <= now() AND now() < a.requested_at + a.lifetime
          AND NOT EXISTS (SELECT FROM ql3.approval_decisions d WHERE d.approval_id = a.approval_id)
        ORDER BY a.notify_at LIMIT least(wanted, 100) FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING approval_id, subject, project_id, operation_id, requested_at + lifetime;
$$;

SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{record_held_event, tend_approvals}');
SELECT ql3.declare_rights('{admin}', 'SELECT', '{approvals, approval_decisions}');
SELECT ql3.declare_rights('{admin}', 'INSERT', ARRAY(SELECT 'approval_decisions.' || unnest('{
    approval_id, state, decided_by, reason}'::text[])));
