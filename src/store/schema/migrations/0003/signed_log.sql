-- The signed log: one RFC 6962 tree over the rows, and its latest checkpoint. Nothing here is believed, by a
-- signer or a verifier, until it has been hashed up to a checkpoint. No key that can sign is ever here.

-- The last row is the log in use. There are more only after `audit new-log`.
CREATE TABLE ql3.audit_logs (
    number       integer PRIMARY KEY,
    origin       text NOT NULL UNIQUE CHECK (origin ~ '^[!-*,-~]{1,128}$'),
    -- Every verifier key that it has had, oldest first.
    keys         text[] NOT NULL DEFAULT '{}',
    -- The checkpoint's. Before the first one, that of the tree which was taken over from the log before.
    tree_size    bigint NOT NULL DEFAULT 0 CHECK (tree_size >= 0),
    checkpoint   text CHECK (octet_length(checkpoint) <= 4096),
    -- Every row before this is under the checkpoint.
    covers_until timestamptz,
    signed_at    timestamptz,
    CHECK (num_nulls(checkpoint, covers_until, signed_at) IN (0, 3))
);

-- Runs of as many leaves as fill a page. They outlive their rows, so that an archived row can be proved.
CREATE TABLE ql3.audit_leaves (
    first     bigint PRIMARY KEY CHECK (first >= 0),
    -- The seal that its rows are under.
    seal      bigint NOT NULL,
    -- When its first row occurred.
    first_at  timestamptz NOT NULL,
    hashes    bytea NOT NULL CHECK (octet_length(hashes) > 0 AND octet_length(hashes) % 32 = 0),
    -- These let a finding name a row that has gone. src/audit/log/event_ids.rs packs them.
    event_ids bytea NOT NULL
);
ALTER TABLE ql3.audit_leaves ALTER hashes SET STORAGE PLAIN, ALTER event_ids SET STORAGE PLAIN;
CREATE INDEX audit_leaves_by_time ON ql3.audit_leaves (first_at);

-- The hash of the 2^height leaves before the index `ends`, from a height of 10.
CREATE TABLE ql3.audit_nodes (
    ends   bigint,
    height integer,
    hash   bytea NOT NULL CHECK (octet_length(hash) = 32),
    PRIMARY KEY (ends, height)
);

-- Writes a row about the log. It names the last seal, and so commits the log to all the seals before it.
CREATE FUNCTION ql3.record_log_event(operation text, about jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO ql3.security_audit_events (
        event_id, request_id, operation_id, subject_type, subject_id, authentication_id, outcome, reasons, details)
    SELECT id::uuid, id::uuid::text, operation, 'system', 'db:' || session_user, 'admin:cli', 'allowed', '{admin_change}',
           jsonb_build_object('log', jsonb_strip_nulls(about || jsonb_build_object(
               'seal', (SELECT number || ':' || hash FROM ql3.audit_seals ORDER BY number DESC LIMIT 1))))
    -- A version 7 UUID.
    FROM concat(lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0'), '7',
                right(replace(gen_random_uuid()::text, '-', ''), 19)) id
$$;

-- Starts the first log, or notes the keys that the log in use has not had before.
CREATE FUNCTION ql3.open_audit_log(log_origin text, log_keys text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO ql3.audit_logs (number, origin, keys) VALUES (1, log_origin, log_keys) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM ql3.record_log_event('admin.audit.start_log', jsonb_build_object('origin', log_origin, 'keys', log_keys));
        RETURN;
    END IF;
    UPDATE ql3.audit_logs SET keys = keys || ARRAY(SELECT key FROM unnest(log_keys) key WHERE key <> ALL (keys))
    WHERE origin = log_origin AND number = (SELECT max(number) FROM ql3.audit_logs) AND NOT keys @> log_keys;
    IF FOUND THEN
        PERFORM ql3.record_log_event('admin.audit.add_log_key', jsonb_build_object('origin', log_origin, 'keys', log_keys));
    END IF;
END
$$;

-- Stores leaves that are about to be signed, in place of any that a sealer left there unsigned.
-- False: another sealer has signed that far already.
CREATE FUNCTION ql3.store_audit_leaves(
    log_origin text, starts bigint, stops bigint,
    firsts bigint[], seals bigint[], times timestamptz[], leaf_hashes bytea[], ids bytea[],
    node_ends bigint[], heights integer[], node_hashes bytea[])
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
AS $$
BEGIN
    PERFORM FROM ql3.audit_logs WHERE origin = log_origin AND tree_size <= starts FOR UPDATE;
    IF NOT FOUND OR log_origin <> (SELECT origin FROM ql3.audit_logs ORDER BY number DESC LIMIT 1)
        OR starts > ANY (firsts) OR starts >= ANY (node_ends)
    THEN
        RETURN false;
    END IF;
    DELETE FROM ql3.audit_leaves WHERE first >= starts AND first < stops;
    DELETE FROM ql3.audit_nodes WHERE ends > starts AND ends <= stops;
    INSERT INTO ql3.audit_leaves SELECT * FROM unnest(firsts, seals, times, leaf_hashes, ids);
    INSERT INTO ql3.audit_nodes SELECT * FROM unnest(node_ends, heights, node_hashes);
    RETURN true;
END
$$;

-- Does nothing if a later checkpoint is there.
CREATE FUNCTION ql3.publish_audit_checkpoint(log_origin text, size bigint, note text, until timestamptz) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    UPDATE ql3.audit_logs SET (tree_size, checkpoint, covers_until, signed_at) = (size, note, until, clock_timestamp())
    WHERE origin = log_origin AND tree_size <= size AND checkpoint IS DISTINCT FROM note
$$;

-- For the schema's owner alone. The new log takes over the first `kept` leaves.
CREATE FUNCTION ql3.replace_audit_log(log_origin text, kept bigint, about jsonb) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    LOCK TABLE ql3.audit_logs IN EXCLUSIVE MODE;
    DELETE FROM ql3.audit_leaves WHERE first >= kept;
    DELETE FROM ql3.audit_nodes WHERE ends > kept;
    INSERT INTO ql3.audit_logs (number, origin, tree_size)
    SELECT coalesce(max(number), 0) + 1, log_origin, kept FROM ql3.audit_logs;
    SELECT ql3.record_log_event('admin.audit.start_log', about || jsonb_build_object('origin', log_origin, 'kept', kept));
$$;

SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{audit_logs, audit_leaves, audit_nodes}');
SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{open_audit_log, store_audit_leaves, publish_audit_checkpoint}');
