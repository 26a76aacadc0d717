-- An administrator's login can write to the tables directly, so the database itself insists on the record.

-- Refuses a row unless its transaction also made a ledger entry that describes it. The arguments are the
-- kind of action, and the columns that the entry's `after` must state. Whatever else it states must be true too.
CREATE FUNCTION ql3.require_ledger_entry() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    fields CONSTANT jsonb := to_jsonb(NEW);
    holder CONSTANT text := coalesce((fields ->> 'subject_type') || ':' || (fields ->> 'subject_id'), fields ->> 'subject');
    unstated CONSTANT jsonb := jsonb_object(TG_ARGV[1:], array_fill(NULL::text, ARRAY[TG_NARGS - 1]));
    stated jsonb;
BEGIN
    -- The schema's owner could drop this trigger, and must be able to repair a row.
    IF pg_has_role(session_user, current_user, 'MEMBER') THEN
        RETURN NULL;
    END IF;
    FOR stated IN
        SELECT after FROM ql3.change_ledger
        WHERE coalesce(credential_id, approval_id, project_id, '')
                = coalesce(fields ->> 'credential_id', fields ->> 'approval_id', fields ->> 'project_id', '')
          AND coalesce(subject, group_id, '') = coalesce(holder, fields ->> 'group_id', '')
          -- An entry must not put a key in a project that the key is not confined to.
          AND (project_id IS NULL OR NOT fields ? 'project_id' OR project_id = fields ->> 'project_id')
          AND version = coalesce((fields ->> 'version')::integer, 1)
          AND (subject IS NULL) = (holder IS NULL) AND action ^@ (TG_ARGV[0] || '.')
          AND xmin = pg_current_xact_id()::xid
    LOOP
        IF to_jsonb(jsonb_populate_record(NEW, unstated || stated)) = fields THEN
            RETURN NULL;
        END IF;
    END LOOP;
    RAISE integrity_constraint_violation USING
        MESSAGE = format('a change to ql3.%s has no entry in the ledger that describes it', TG_TABLE_NAME),
        HINT = 'Make changes with the tollbook command or the admin API, which record them';
END
$$;

DO $$
DECLARE
    guarded record;
BEGIN
    FOR guarded IN SELECT * FROM (VALUES
        ('identity_subjects', 'subject, state'),
        ('projects', 'project, state'),
        ('api_credentials', 'key, state, not_before, expires_at, pepper_fingerprint'),
        ('project_role_bindings', 'role, state, role, expires_at'),
        ('group_role_bindings', 'role, state, role, expires_at'),
        ('approval_decisions', 'approval, state, decided_by'),
        ('limits', '"limit", per_second, per_minute, per_hour, per_day, per_month')) tables (name, arguments)
    LOOP
        EXECUTE format('
            CREATE CONSTRAINT TRIGGER require_entry AFTER INSERT ON ql3.%I INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION ql3.require_ledger_entry(%s)', guarded.name, guarded.arguments);
        -- The other tables are append-only.
        CONTINUE WHEN guarded.name NOT IN ('identity_subjects', 'projects');
        EXECUTE format('
            CREATE CONSTRAINT TRIGGER require_entry_for_update AFTER UPDATE ON ql3.%I INITIALLY DEFERRED
                FOR EACH ROW WHEN (OLD.state <> NEW.state OR OLD.version <> NEW.version)
                EXECUTE FUNCTION ql3.require_ledger_entry(%s)', guarded.name, guarded.arguments);
    END LOOP;
END
$$;

CREATE FUNCTION ql3.keep_key_revoked() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    -- A revocation that is being made now must be seen. With an older snapshot, restamping the subject fails.
    LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
    IF EXISTS (SELECT FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id AND k.state = 'revoked') THEN
        RAISE integrity_constraint_violation USING
            MESSAGE = format('key %s is revoked, and that is final', NEW.credential_id), HINT = 'Issue a new key';
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER keep_revoked AFTER INSERT ON ql3.api_credentials
    FOR EACH ROW WHEN (NEW.version > 1 AND NEW.state = 'active') EXECUTE FUNCTION ql3.keep_key_revoked();
