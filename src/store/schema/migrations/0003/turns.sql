-- Taking turns, and waiting for a standby afterwards.

-- Commits that count or spend something of one subject or project, named TYPE:ID, take turns by locking its row here.
CREATE TABLE ql3.turns (holder text COLLATE "C" PRIMARY KEY) WITH (vacuum_truncate = off);

-- Returns those of `holders` whose turn it did not get, having waited for `patience`. A lock makes no new version of a row.
-- `is_congested` says that one of them is likely to be stuck.
CREATE FUNCTION ql3.take_turns(holders text[], patience text, is_congested boolean DEFAULT false) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1500ms'
AS $$
DECLARE
    may_wait boolean := is_congested;
    missed text[] := '{}';
    wanted text;
BEGIN
    IF patience IS NOT NULL THEN
        patience := set_config('lock_timeout', patience, true);
    END IF;
    IF NOT is_congested THEN
        BEGIN
            INSERT INTO ql3.turns SELECT DISTINCT unnest(holders) COLLATE "C" ORDER BY 1
            ON CONFLICT (holder) DO UPDATE SET holder = excluded.holder WHERE false;
            RETURN '{}';
        EXCEPTION WHEN lock_not_available THEN
            -- That let go of them all, and took back any new row.
        END;
    END IF;
    -- One by one is slower, but lets none go. Two gates that wait for a stuck turn would hand the others back and forth.
    FOR wanted IN SELECT DISTINCT unnest(holders) COLLATE "C" ORDER BY 1 LOOP
        PERFORM FROM ql3.turns WHERE holder = wanted FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN FOUND;
        IF NOT may_wait THEN
            IF EXISTS (SELECT FROM ql3.turns WHERE holder = wanted) THEN
                missed := missed || wanted;
                CONTINUE;
            END IF;
            -- Another commit may be adding the same row, and an insert cannot skip that.
            patience := set_config('lock_timeout', '1ms', true);
        END IF;
        BEGIN
            INSERT INTO ql3.turns VALUES (wanted) ON CONFLICT (holder) DO UPDATE SET holder = excluded.holder WHERE false;
        EXCEPTION WHEN lock_not_available THEN
            missed := missed || wanted;
            may_wait := false;
        END;
    END LOOP;
    RETURN missed;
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
