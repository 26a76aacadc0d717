-- Whatever changes a fact adds to the log, so that no gate goes on with what it remembers. Triggers do it,
-- which covers a change made by hand too; ALWAYS includes one that is replicated. A new key counts as well:
-- a restore or a failover can take it away, and must take the gate's position with it.

CREATE OR REPLACE FUNCTION ql3.log_fact_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    entries_kept CONSTANT integer := 1000;
    entries_per_transaction CONSTANT integer := 100;
    names text[];
    name text;
    latest bigint;
    made integer;
BEGIN
    -- Writers take turns until they commit, so entries become visible in the order of their numbers.
    LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
    -- A transaction whose snapshot misses a change fails: the next number is taken, or this entry is gone.
    SELECT c.number, CASE WHEN c.xmin = pg_current_xact_id()::xid AND c.changed_at = now() THEN c.nth ELSE 0 END
    INTO latest, made FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1 FOR KEY SHARE;
    IF NOT FOUND THEN
        SELECT 0, 0 INTO latest, made;
    ELSIF made >= entries_per_transaction THEN
        RETURN NULL;
    END IF;

    IF TG_OP = 'TRUNCATE' OR TG_TABLE_NAME = 'person_links' THEN
        names := '{*}';
    ELSIF TG_TABLE_NAME = 'projects' THEN
        names := ARRAY['project:' || OLD.project_id, 'project:' || NEW.project_id];
    ELSIF TG_TABLE_NAME = 'group_role_bindings' THEN
        names := ARRAY['groups:' || OLD.project_id, 'groups:' || NEW.project_id];
    ELSE
        names := ARRAY[OLD.subject_type || ':' || OLD.subject_id, NEW.subject_type || ':' || NEW.subject_id];
        IF TG_TABLE_NAME = 'api_credentials' THEN
            -- The version that this one supersedes may be another subject's.
            names := names || ARRAY(SELECT DISTINCT k.subject_type || ':' || k.subject_id
                                    FROM ql3.api_credentials k WHERE k.credential_id = NEW.credential_id);
        ELSIF TG_TABLE_NAME = 'identity_subjects' THEN
            -- This may shut out a person's other names, and a gate may be noting a further one just now.
            IF names[1] ~ '^user:.*:' OR (names[2] ~ '^user:.*:' AND (NEW.state <> 'active' OR NEW.signed_out_at IS NOT NULL)) THEN
                names := names || '*'::text;
            END IF;
        END IF;
    END IF;

    FOREACH name IN ARRAY array_remove(names, NULL) LOOP
        CONTINUE WHEN EXISTS (SELECT FROM ql3.fact_changes c WHERE c.number > latest - made AND c.changed = name);
        latest := latest + 1;
        made := made + 1;
        -- A large change ends with one entry for everything.
        INSERT INTO ql3.fact_changes (number, changed, nth)
        VALUES (latest, CASE WHEN made < entries_per_transaction THEN name ELSE '*' END, made);
        DELETE FROM ql3.fact_changes c WHERE c.number = latest - entries_kept;
    END LOOP;
    RETURN NULL;
END
$$;

DO $$
DECLARE
    watched text;
BEGIN
    FOREACH watched IN ARRAY '{api_credentials,project_role_bindings,limits}'::text[] LOOP
        EXECUTE format('
            CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON ql3.%1$I
                FOR EACH ROW EXECUTE FUNCTION ql3.log_fact_change();
            CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.%1$I EXECUTE FUNCTION ql3.log_fact_change();
            ALTER TABLE ql3.%1$I ENABLE ALWAYS TRIGGER log_change, ENABLE ALWAYS TRIGGER log_truncation', watched);
    END LOOP;
END
$$;
