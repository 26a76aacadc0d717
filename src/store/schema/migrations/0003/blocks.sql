-- A packed copy of what counts and searches ask of the audit's rows. It is made afterwards, so a request pays nothing
-- for it. It holds nothing that the audit does not: no decision reads it, and no seal covers it.

-- Whose row it is. These two have no SET, so that they are inlined.
CREATE FUNCTION ql3.subject_of_row(subject_type text, subject_id text, details jsonb) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT coalesce(subject_type || ':' || subject_id, details #>> '{refused,subject}') $$;

-- The ID of `api_credential:ID:VERSION`, or of the key that was refused or changed.
CREATE FUNCTION ql3.key_of_row(authentication_id text, details jsonb) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN authentication_id ^@ 'api_credential:' THEN left(substr(rtrim(authentication_id, '0123456789'), 16), -1)
                ELSE coalesce(details #>> '{refused,key}', details #>> '{change,credential_id}') END
$$;

CREATE TYPE ql3.audit_action AS (operation_id text, outcome text, reasons text[], enforced boolean, mcp jsonb);

-- Some thousands of consecutive rows. Those that agree in every facet share a line, and lines are in the order of their
-- last rows. Each bytea has a number for each line, big-endian and all of one width, and 0 stands for no term.
CREATE TABLE ql3.audit_blocks (
    starts      timestamptz PRIMARY KEY,
    -- Just after its last row.
    ends        timestamptz NOT NULL,
    row_count   integer NOT NULL,
    lines       integer NOT NULL,
    actions     bytea NOT NULL,
    projects    bytea NOT NULL,
    subjects    bytea NOT NULL,
    keys        bytea NOT NULL,
    addresses   bytea NOT NULL,
    -- How many rows the line has besides its last. It is mostly zeros, and so worth compressing.
    repeats     bytea NOT NULL,
    -- The microseconds to that last row from the last of the line before, or from `starts`.
    steps       bytea NOT NULL,
    -- The microseconds from `starts` to those others, line after line.
    other_times bytea NOT NULL
);
ALTER TABLE ql3.audit_blocks
    ALTER actions SET STORAGE EXTERNAL, ALTER projects SET STORAGE EXTERNAL, ALTER subjects SET STORAGE EXTERNAL,
    ALTER keys SET STORAGE EXTERNAL, ALTER addresses SET STORAGE EXTERNAL, ALTER steps SET STORAGE EXTERNAL,
    ALTER other_times SET STORAGE EXTERNAL;

CREATE FUNCTION ql3.bytes_for(largest bigint) RETURNS integer
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$ SELECT (length(ltrim(to_hex(coalesce(largest, 0)), '0')) + 1) / 2 $$;

CREATE FUNCTION ql3.pack_numbers(numbers bigint[]) RETURNS bytea
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(substr(int8send(coalesce(n, 0)), (SELECT 9 - ql3.bytes_for(max(m)) FROM unnest(numbers) m)), '')
    FROM unnest(numbers) n
$$;

-- Makes a block of the first rows from `since` until `until`, and returns its end. With `only_full`, too few rows make none.
CREATE FUNCTION ql3.pack_audit_block(since timestamptz, until timestamptz, only_full boolean) RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_custom_plan
SET max_parallel_workers_per_gather = 0 SET work_mem = '32MB'
AS $$
DECLARE
    rows_per_block CONSTANT integer := 8192;
    block record;
    width integer;
BEGIN
    SELECT min(occurred_at) AS starts, max(occurred_at) + interval '1 microsecond' AS ends, count(*) AS row_count INTO block
    FROM (SELECT occurred_at FROM ql3.security_audit_events WHERE occurred_at >= since AND occurred_at < until
          ORDER BY occurred_at LIMIT rows_per_block) first_rows;
    IF block.row_count < (CASE WHEN only_full THEN rows_per_block ELSE 1 END) THEN
        RETURN NULL;
    END IF;
    width := ql3.bytes_for((extract(epoch FROM block.ends - block.starts) * 1e6)::bigint);

    -- A term is a line of text. Only a forged row has a line feed in its details' names.
    WITH lines AS MATERIALIZED (
        SELECT replace(ql3.subject_of_row(subject_type, subject_id, details), E'\n', E'\r') AS subject, project_id::text AS project,
               replace(ql3.key_of_row(authentication_id, details), E'\n', E'\r') AS key,
               replace(details ->> 'source_ip', E'\n', E'\r') AS address,
               ROW(operation_id, outcome, reasons, enforced, details -> 'mcp')::ql3.audit_action::text COLLATE "C" AS action,
               count(*)::integer - 1 AS repeats, max(elapsed) AS last_time,
               string_agg(substr(int8send(elapsed), 9 - width), '' ORDER BY occurred_at) AS times
        FROM ql3.security_audit_events, LATERAL (SELECT (date_part('epoch', occurred_at - block.starts) * 1e6)::bigint AS elapsed) since_start
        WHERE occurred_at >= block.starts AND occurred_at < block.ends
        GROUP BY 1, 2, 3, 4, operation_id, outcome, reasons, enforced, details -> 'mcp'
    ), used AS MATERIALIZED (
        SELECT facet, term, (SELECT id FROM ql3.id_of_term(facet, term)) AS id
        FROM (SELECT DISTINCT unnest('{0, 1, 2, 3, 4}'::smallint[]) AS facet,
                     unnest(ARRAY[action, project, subject, key, address]) COLLATE "C" AS term FROM lines) used
        WHERE term <> ''
    ), unlisted AS MATERIALIZED (
        SELECT facet, ql3.list_of_term(facet, term) AS list, array_agg(term) AS terms FROM used WHERE id IS NULL GROUP BY 1, 2
    ), listed AS (
        INSERT INTO ql3.audit_term_lists AS stored SELECT facet, list, array_to_string(terms, E'\n') FROM unlisted
        ON CONFLICT (facet, list) DO UPDATE SET terms = stored.terms || E'\n' || excluded.terms
    ), added AS (
        -- This statement still sees the lists as they were.
        SELECT facet, term, ql3.term_at(facet, list, place + coalesce((
                   SELECT cardinality(string_to_array(stored.terms, E'\n')) FROM ql3.audit_term_lists stored
                   WHERE (stored.facet, stored.list) = (unlisted.facet, unlisted.list)), 0)) AS id
        FROM unlisted, unnest(terms) WITH ORDINALITY fresh (term, place)
    ), known AS MATERIALIZED (
        -- A join's plan would depend on guesses.
        SELECT jsonb_object_agg(facet::text || term, id) AS ids FROM (SELECT * FROM used WHERE id IS NOT NULL UNION ALL TABLE added) every
    )
    INSERT INTO ql3.audit_blocks
    SELECT block.starts, block.ends, sum(repeats + 1), count(*),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('0' || action))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('1' || project))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('2' || subject))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('3' || key))::bigint)),
           ql3.pack_numbers(array_agg(((TABLE known) -> ('4' || address))::bigint)),
           ql3.pack_numbers(array_agg(repeats)), ql3.pack_numbers(array_agg(step)),
           string_agg(substr(times, 1, repeats * width), '')
    FROM (SELECT *, last_time - lag(last_time, 1, 0) OVER (ORDER BY last_time) AS step FROM lines ORDER BY last_time) in_order;
    RETURN block.ends;
END
$$;

-- Packs the next rows before `horizon`, a moment before which no further row can appear. Returns how many.
-- Unless it `waits`, it leaves them to whoever is packing already.
CREATE FUNCTION ql3.pack_audit(horizon timestamptz, waits boolean) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    turn CONSTANT bigint := hashtextextended('ql3.audit_blocks', 0);
    since timestamptz;
    packed_until timestamptz;
    next_end timestamptz;
BEGIN
    IF waits THEN
        PERFORM pg_advisory_xact_lock(turn);
    ELSIF NOT pg_try_advisory_xact_lock(turn) THEN
        RETURN 0;
    END IF;
    since := coalesce((SELECT ends FROM ql3.audit_blocks ORDER BY starts DESC LIMIT 1), '-infinity');
    FOR step IN 1..4 LOOP
        next_end := ql3.pack_audit_block(coalesce(packed_until, since), least(horizon, clock_timestamp()), true);
        EXIT WHEN next_end IS NULL;
        packed_until := next_end;
    END LOOP;
    -- If the clock steps back, no new row may be dated among those that are packed.
    UPDATE ql3.audit_floor SET moment = packed_until WHERE only_row AND moment < packed_until;
    RETURN (SELECT coalesce(sum(row_count), 0) FROM ql3.audit_blocks WHERE starts >= since);
END
$$;

-- Makes anew each block whose rows are no longer as many, because they were retired, or put back from a backup.
-- A term then goes with its last row, so that no name or address outlives retention here.
CREATE FUNCTION ql3.repack_audit() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '64MB'
AS $$
DECLARE
    block record;
    since timestamptz;
    has_changed boolean := NOT EXISTS (SELECT FROM ql3.audit_blocks);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('ql3.audit_blocks', 0));
    FOR block IN
        SELECT starts, ends, row_count, lag(ends, 1, '-infinity') OVER (ORDER BY starts) AS follows FROM ql3.audit_blocks
    LOOP
        CONTINUE WHEN block.row_count = (
            SELECT count(*) FROM ql3.security_audit_events WHERE occurred_at >= block.follows AND occurred_at < block.ends);
        DELETE FROM ql3.audit_blocks WHERE starts = block.starts;
        has_changed := true;
        since := block.follows;
        WHILE since IS NOT NULL LOOP
            since := ql3.pack_audit_block(since, block.ends, false);
        END LOOP;
    END LOOP;
    IF has_changed THEN
        WITH unused AS (
            SELECT facet, id FROM ql3.audit_terms
            EXCEPT
            SELECT facet, ('x' || lpad(encode(substr(packed, place, length(packed) / lines), 'hex'), 8, '0'))::bit(32)::integer
            FROM (SELECT lines, unnest('{0, 1, 2, 3, 4}'::smallint[]) AS facet,
                         unnest(ARRAY[actions, projects, subjects, keys, addresses]) AS packed FROM ql3.audit_blocks) columns,
                 generate_series(1, length(packed), greatest(length(packed) / lines, 1)) place
        )
        UPDATE ql3.audit_term_lists stored SET terms = (
            SELECT rtrim(string_agg(CASE WHEN ql3.term_at(stored.facet, stored.list, place) = ANY (ids) THEN '' ELSE term END,
                                    E'\n' ORDER BY place), E'\n')
            FROM string_to_table(terms, E'\n') WITH ORDINALITY listed (term, place))
        FROM (SELECT facet, (id - 1) % ql3.term_lists(facet) AS list, array_agg(id) AS ids FROM unused GROUP BY 1, 2) gone
        WHERE (stored.facet, stored.list) = (gone.facet, gone.list);
        DELETE FROM ql3.audit_term_lists WHERE terms = '';
    END IF;
END
$$;

SELECT ql3.declare_rights('{admin,archivist}', 'EXECUTE', '{pack_audit}');
SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{repack_audit}');
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'EXECUTE', '{subject_of_row, key_of_row}');
SELECT ql3.declare_rights('{admin,auditor,archivist}', 'SELECT', '{audit_blocks}');
