-- Which subjects are one person. Issuer entries with one URL share their people, so `user:sso:ada`, `user:web:ada` and
-- `agent:mcp:ada` are all Ada's names. Whoever disables or signs out one of her `user` names shuts out them all.

-- The subject's tokens must have been issued after this.
ALTER TABLE ql3.identity_subjects ADD signed_out_at timestamptz;

DROP TRIGGER require_entry_for_update ON ql3.identity_subjects;
CREATE CONSTRAINT TRIGGER require_entry_for_update AFTER UPDATE ON ql3.identity_subjects DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (OLD.state <> NEW.state OR OLD.version <> NEW.version OR OLD.signed_out_at IS DISTINCT FROM NEW.signed_out_at)
    EXECUTE FUNCTION ql3.require_ledger_entry('subject', 'state');

-- The gates' issuer entries that name people or their agents, for the commands and the portal, which read no registry.
-- One that leaves the registry stays here, since its subjects may still hold keys.
CREATE TABLE ql3.issuer_entries (
    name             text COLLATE "C" PRIMARY KEY,
    url              text COLLATE "C" NOT NULL,
    subject_type     text COLLATE "C" NOT NULL CHECK (subject_type IN ('user', 'mcp_client', 'agent')),
    -- Otherwise the subject NAME:ID is the person ID.
    has_person_claim boolean NOT NULL,
    -- The entry under whose name a person holds the roles that cap this one's agents.
    acts_for         text COLLATE "C"
);

-- Whose each subject is, as its tokens have said, for the entries that have a person claim.
CREATE TABLE ql3.person_links (
    subject_type text COLLATE "C" NOT NULL,
    subject_id   text COLLATE "C" NOT NULL CHECK (octet_length(subject_id) <= 320),
    person       text COLLATE "C" NOT NULL CHECK (octet_length(person) <= 320),
    -- Set once the log of changes has told the gates that this link may shut out a name that they remember.
    is_announced boolean NOT NULL DEFAULT false,
    PRIMARY KEY (subject_type, subject_id, person)
);
CREATE INDEX person_links_by_person ON ql3.person_links (person);
CREATE TRIGGER log_change AFTER UPDATE ON ql3.person_links FOR EACH ROW EXECUTE FUNCTION ql3.log_fact_change();
ALTER TABLE ql3.person_links ENABLE ALWAYS TRIGGER log_change;

-- A gate's one way to write to those two. It takes the lock of the log of changes only for a person who is shut out, and
-- then once for each link.
CREATE FUNCTION ql3.note_people(entries jsonb, for_type text, for_id text, claimed text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '1500ms'
AS $$
BEGIN
    INSERT INTO ql3.issuer_entries
    SELECT * FROM jsonb_populate_recordset(NULL::ql3.issuer_entries, entries) EXCEPT TABLE ql3.issuer_entries ORDER BY 1
    ON CONFLICT (name) DO UPDATE SET url = excluded.url, subject_type = excluded.subject_type,
                                     has_person_claim = excluded.has_person_claim, acts_for = excluded.acts_for;
    INSERT INTO ql3.person_links SELECT for_type, for_id, claimed FROM ql3.issuer_entries e
    WHERE e.name = split_part(for_id, ':', 1) AND e.has_person_claim AND claimed IS NOT NULL
    ON CONFLICT DO NOTHING;
    IF ql3.lock_out_of(for_type, for_id, claimed) IS NULL THEN
        RETURN;
    END IF;
    PERFORM set_config('lock_timeout', '250ms', true);
    BEGIN
        UPDATE ql3.person_links l SET is_announced = true
        WHERE (l.subject_type, l.subject_id, l.person) = (for_type, for_id, claimed) AND NOT l.is_announced;
    EXCEPTION WHEN lock_not_available THEN
        -- Other callers' lookups are waiting. The token's next use tries again.
    END;
END
$$;

-- Whose a subject is: by what its token has `claimed`, or else by what is stored. An agent that serves several people
-- is none of theirs. The result is empty for a subject that no entry names.
CREATE FUNCTION ql3.people_behind(for_type text, for_id text, claimed text, OUT entry ql3.issuer_entries, OUT people text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT * INTO entry FROM ql3.issuer_entries e
    WHERE e.name = split_part(for_id, ':', 1) AND e.subject_type = for_type AND strpos(for_id, ':') > 0;
    IF NOT FOUND THEN
        people := '{}';
    ELSIF claimed IS NOT NULL OR NOT entry.has_person_claim THEN
        people := ARRAY[coalesce(claimed, substr(for_id, length(entry.name) + 2))];
    ELSE
        people := ARRAY(SELECT l.person FROM ql3.person_links l WHERE l.subject_type = for_type AND l.subject_id = for_id LIMIT 16);
        IF for_type <> 'user' AND cardinality(people) > 1 THEN
            people := '{}';
        END IF;
    END IF;
END
$$;

-- The subject itself, and every other name of its person, as a user or as an agent. They need have no row.
CREATE FUNCTION ql3.names_of(for_type text, for_id text, claimed text DEFAULT NULL)
RETURNS TABLE (subject_type text, subject_id text)
LANGUAGE plpgsql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
    behind CONSTANT record := ql3.people_behind(for_type, for_id, claimed);
BEGIN
    RETURN QUERY
    SELECT for_type, for_id
    UNION
    SELECT e.subject_type, named.id
    FROM unnest(behind.people) person (id) JOIN ql3.issuer_entries e ON e.url = (behind.entry).url, LATERAL (
        SELECT e.name || ':' || person.id AS id WHERE NOT e.has_person_claim
        UNION ALL
        SELECT l.subject_id FROM ql3.person_links l
        WHERE e.has_person_claim AND l.person = person.id AND l.subject_type = e.subject_type AND l.subject_id ^@ (e.name || ':')
          AND (ql3.people_behind(l.subject_type, l.subject_id, NULL)).people <> '{}') named
    WHERE octet_length(named.id) <= 320;
END
$$;

-- What shuts a subject out, by its own row or by that of any `user` name of its person. `disabled_as` is TYPE:ID.
CREATE FUNCTION ql3.lock_out_of(for_type text, for_id text, claimed text DEFAULT NULL, OUT disabled_as text, OUT signed_out_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
BEGIN
    SELECT min(s.subject_type || ':' || s.subject_id) FILTER (WHERE s.state = 'disabled'), max(s.signed_out_at)
    INTO disabled_as, signed_out_at
    FROM ql3.names_of(for_type, for_id, claimed) n, LATERAL (
        SELECT * FROM ql3.identity_subjects s
        WHERE s.subject_type = n.subject_type COLLATE "C" AND s.subject_id = n.subject_id COLLATE "C" LIMIT 1) s
    WHERE n.subject_type = 'user' OR (n.subject_type, n.subject_id) = (for_type, for_id);
END
$$;

-- For listings. Only an id of the form ISSUER:ID can be shut out by another name.
CREATE FUNCTION ql3.is_shut_out(for_type text, for_id text) RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT CASE WHEN strpos(for_id, ':') > 0 THEN (ql3.lock_out_of(for_type, for_id)).disabled_as IS NOT NULL
                ELSE EXISTS (SELECT FROM ql3.identity_subjects s
                             WHERE s.subject_type = for_type AND s.subject_id = for_id AND s.state = 'disabled') END
$$;

-- For the lookup. `entries` and `is_linked` tell a gate whether it has something to note. An agent whose person is
-- not known acts for ISSUER: with no id, who has no role.
--
-- `awaits_link` marks facts that the next link could change. Noting one need not add to the log of changes, so they are not
-- to be remembered.
CREATE FUNCTION ql3.person_facts(for_type text, for_id text, claimed text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    behind CONSTANT record := ql3.people_behind(for_type, for_id, claimed);
    lock_out CONSTANT jsonb := jsonb_strip_nulls(to_jsonb(ql3.lock_out_of(for_type, for_id, claimed)));
BEGIN
    RETURN jsonb_strip_nulls(lock_out || jsonb_build_object(
        'acts_for', 'user:' || (behind.entry).acts_for || ':' || coalesce(behind.people[1], ''),
        'awaits_link', CASE WHEN claimed IS NULL AND (behind.entry).has_person_claim
                             AND (behind.people = '{}' OR (behind.entry).acts_for IS NOT NULL) THEN true END,
        'entries', ARRAY(SELECT e FROM ql3.issuer_entries e WHERE e.url = (behind.entry).url),
        'is_linked', claimed IS NULL OR (behind.entry).has_person_claim IS NOT TRUE OR EXISTS (
            SELECT FROM ql3.person_links l WHERE l.subject_type = for_type AND l.subject_id = for_id AND l.person = claimed
                                             AND (l.is_announced OR lock_out = '{}'))));
END
$$;

-- The same for the subjects who can have no other name, by TYPE:ENTRY. The lookup reads this once for a whole batch.
CREATE FUNCTION ql3.lone_person_facts() RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_object_agg(e.subject_type || ':' || e.name, jsonb_build_object('entries', ARRAY[e], 'is_linked', true))
            FROM ql3.issuer_entries e
            WHERE NOT e.has_person_claim AND e.acts_for IS NULL
              AND NOT EXISTS (SELECT FROM ql3.issuer_entries other WHERE other.url = e.url AND other.name <> e.name));
END
$$;

SELECT ql3.declare_rights('{admin}', 'UPDATE', '{identity_subjects.signed_out_at}');
SELECT ql3.declare_rights('{runtime,admin,auditor}', 'SELECT', '{issuer_entries, person_links}');
SELECT ql3.declare_rights('{runtime,admin,auditor}', 'EXECUTE', '{people_behind, names_of, lock_out_of}');
SELECT ql3.declare_rights('{admin,auditor}', 'EXECUTE', '{is_shut_out}');
SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{person_facts, lone_person_facts}');
SELECT ql3.declare_rights('{runtime}', 'EXECUTE', '{note_people}');
