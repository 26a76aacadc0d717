-- A gate remembers the facts that last let a caller in, and record_events confirms them by the
-- stamps of the subject and the project. So whatever changes a fact must change one of those.
--
-- Triggers do it, which covers a change made by hand too; ALWAYS includes one that is replicated.
-- A stamp is random rather than counted, so that a restored backup can never reuse one.

CREATE FUNCTION ql3.restamp() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    NEW.stamp := uuid_hash_extended(gen_random_uuid(), 0);
    NEW.stamped_at := now();
    RETURN NEW;
END
$$;

-- Touches the subjects whose keys or bindings changed. One that this transaction has already
-- written has a new stamp, and is skipped; its xmin alone could be from before a wraparound.
CREATE FUNCTION ql3.restamp_holders() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        UPDATE ql3.identity_subjects SET version = version;
        RETURN NULL;
    END IF;
    UPDATE ql3.identity_subjects SET version = version
    WHERE (subject_type, subject_id) IN ((OLD.subject_type, OLD.subject_id), (NEW.subject_type, NEW.subject_id))
      AND NOT (xmin = pg_current_xact_id()::xid AND stamped_at = now());
    IF TG_TABLE_NAME = 'api_credentials' AND NEW.version > 1 THEN
        -- The version that this one supersedes may be another subject's.
        UPDATE ql3.identity_subjects s SET version = s.version
        FROM ql3.api_credentials k
        WHERE k.credential_id = NEW.credential_id AND (s.subject_type, s.subject_id) = (k.subject_type, k.subject_id)
          AND NOT (s.xmin = pg_current_xact_id()::xid AND s.stamped_at = now());
    END IF;
    RETURN NULL;
END
$$;

REVOKE ALL ON FUNCTION ql3.restamp, ql3.restamp_holders FROM PUBLIC;

CREATE TRIGGER restamp BEFORE INSERT OR UPDATE ON ql3.identity_subjects FOR EACH ROW EXECUTE FUNCTION ql3.restamp();
CREATE TRIGGER restamp BEFORE INSERT OR UPDATE ON ql3.projects FOR EACH ROW EXECUTE FUNCTION ql3.restamp();

-- A new key counts too: a restore or a failover can take it away, and must take its stamp with it.
CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON ql3.api_credentials
    FOR EACH ROW EXECUTE FUNCTION ql3.restamp_holders();
CREATE TRIGGER restamp AFTER INSERT OR UPDATE OR DELETE ON ql3.project_role_bindings
    FOR EACH ROW EXECUTE FUNCTION ql3.restamp_holders();
CREATE TRIGGER restamp_all AFTER TRUNCATE ON ql3.api_credentials EXECUTE FUNCTION ql3.restamp_holders();
CREATE TRIGGER restamp_all AFTER TRUNCATE ON ql3.project_role_bindings EXECUTE FUNCTION ql3.restamp_holders();

ALTER TABLE ql3.identity_subjects ENABLE ALWAYS TRIGGER restamp;
ALTER TABLE ql3.projects ENABLE ALWAYS TRIGGER restamp;
ALTER TABLE ql3.api_credentials ENABLE ALWAYS TRIGGER restamp, ENABLE ALWAYS TRIGGER restamp_all;
ALTER TABLE ql3.project_role_bindings ENABLE ALWAYS TRIGGER restamp, ENABLE ALWAYS TRIGGER restamp_all;

INSERT INTO ql3.projects (project_id) VALUES ('default');
