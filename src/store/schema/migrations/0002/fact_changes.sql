-- A short, ordered log of whose facts changed. A gate sends its position in it with each commit, and
-- so confirms every cached fact in the batch with one index probe.
--
-- A change to a key, a binding or a limit already restamps its subject, so few tables need a trigger.

CREATE TABLE ql3.fact_changes (
    number     bigint PRIMARY KEY,
    -- The position that gates hold. It is random, so that a restore or a failover never reuses one.
    stamp      bigint NOT NULL DEFAULT uuid_hash_extended(gen_random_uuid(), 0),
    -- A subject as TYPE:ID, a project as project:ID, its groups' grants as groups:ID, or * for everything.
    changed    text COLLATE "C" NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- How many entries its transaction had made, with this one.
    nth        integer NOT NULL DEFAULT 1
);
INSERT INTO ql3.fact_changes (number, changed) VALUES (1, '*');

CREATE FUNCTION ql3.log_fact_change() RETURNS trigger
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
    IF TG_OP = 'TRUNCATE' THEN
        names := '{*}';
    ELSIF TG_TABLE_NAME = 'identity_subjects' THEN
        names := ARRAY[OLD.subject_type || ':' || OLD.subject_id, NEW.subject_type || ':' || NEW.subject_id];
    ELSIF TG_TABLE_NAME = 'group_role_bindings' THEN
        names := ARRAY['groups:' || OLD.project_id, 'groups:' || NEW.project_id];
    ELSE
        names := ARRAY['project:' || OLD.project_id, 'project:' || NEW.project_id];
    END IF;
    IF names[1] = names[2] THEN
        names := names[1:1];
    END IF;

    -- Writers take turns until they commit, so entries become visible in the order of their numbers.
    LOCK TABLE ql3.change_lock IN EXCLUSIVE MODE;
    SELECT c.number, CASE WHEN c.xmin = pg_current_xact_id()::xid AND c.changed_at = now() THEN c.nth END
    INTO latest, made FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1;
    FOREACH name IN ARRAY array_remove(names, NULL) LOOP
        -- A large change ends with one entry for everything.
        EXIT WHEN made >= entries_per_transaction;
        latest := coalesce(latest, 0) + 1;
        made := coalesce(made, 0) + 1;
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
    FOREACH watched IN ARRAY '{identity_subjects,projects,group_role_bindings}'::text[] LOOP
        EXECUTE format('
            CREATE TRIGGER log_change AFTER INSERT OR UPDATE OR DELETE ON ql3.%1$I
                FOR EACH ROW EXECUTE FUNCTION ql3.log_fact_change();
            CREATE TRIGGER log_truncation AFTER TRUNCATE ON ql3.%1$I EXECUTE FUNCTION ql3.log_fact_change();
            ALTER TABLE ql3.%1$I ENABLE ALWAYS TRIGGER log_change, ENABLE ALWAYS TRIGGER log_truncation', watched);
    END LOOP;
END
$$;

SELECT ql3.declare_rights('{runtime,admin}', 'SELECT', '{fact_changes}');
