-- What the lookup reads for a few callers is in functions of its own, which cost the others nothing to set up.

CREATE FUNCTION ql3.imported_key_id(digest_list text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT i.credential_id FROM ql3.imported_keys i WHERE i.secret_digest = ANY (string_to_array(digest_list, E'\n')) LIMIT 1);
END
$$;

CREATE FUNCTION ql3.grants_of_groups(in_project text, group_list text) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT jsonb_agg(CASE WHEN g.keeps IS NULL THEN to_jsonb(g) ELSE to_jsonb(g) || jsonb_build_object(
                'kept', ql3.kept_grants(in_project, 'group', g.group_id, g.keeps)) END)
            FROM (SELECT DISTINCT ON (g.group_id) g.group_id, g.version, g.state, g.role, g.expires_at, g.keeps
                  FROM ql3.group_role_bindings g
                  WHERE g.project_id = in_project AND g.group_id = ANY (string_to_array(group_list, E'\n'))
                  ORDER BY g.group_id, g.version DESC) g);
END
$$;

SELECT ql3.declare_rights('{runtime,admin}', 'EXECUTE', '{imported_key_id, grants_of_groups}');

-- The request path's read: one row for each request, in order. A request names a key, a subject or
-- an imported key's digests, and perhaps a project and its token's groups. A list has an item to a line.
--
-- Running gates have prepared their calls, so the arguments and columns never change. Whatever else a batch needs is one
-- JSON object at the end of `group_lists`. Its `people` have, for each request, the person whom its token names. With
-- that object, `group_grants` is one too, which has the groups' grants under `groups`, beside the rarer facts,
-- and is NULL if there are none.
--
-- A gate must never admit on a condition that it does not know. So it names those that it `knows`, and a caller who is
-- under any other is shown with a subject of version 0. No release can read that, and each answers 503.
CREATE OR REPLACE FUNCTION ql3.look_up_facts_v2(
    credential_ids text[], subject_types text[], subject_ids text[], project_ids text[], group_lists text[],
    digest_lists text[] DEFAULT NULL)
RETURNS TABLE (
    read_at timestamptz, change_stamp bigint,
    key_id text, key_version integer, key_state text, key_subject_type text, key_subject_id text,
    secret_digest text, pepper_fingerprint text, not_before timestamptz, expires_at timestamptz, key_project_id text,
    subject_version integer, subject_state text, is_limited boolean,
    project_version integer, project_state text,
    binding_version integer, binding_state text, binding_role text, binding_expires_at timestamptz,
    group_grants jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off SET lock_timeout = '1500ms'
AS $$
DECLARE
    requests CONSTANT integer := cardinality(credential_ids);
    further CONSTANT jsonb := group_lists[requests + 1];
    known_conditions CONSTANT text[] := coalesce(further ->> 'knows', '{limit,key_project,grant_end}');
BEGIN
    -- A primary that was demoted under an open connection has stale facts.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'this server is no longer the primary';
    END IF;
    RETURN QUERY
    SELECT clock_timestamp(),
           -- No gate remembers facts that have no place in the log.
           CASE WHEN who.facts ? 'awaits_link' THEN NULL ELSE (SELECT c.stamp FROM ql3.fact_changes c ORDER BY c.number DESC LIMIT 1) END,
           k.credential_id, k.version, k.state, k.subject_type, k.subject_id,
           k.secret_digest, k.pepper_fingerprint, k.not_before, k.expires_at, k.project_id,
           CASE WHEN known_conditions @> array_remove(ARRAY[
                    CASE WHEN l.is_limited THEN 'limit' END,
                    CASE WHEN k.project_id IS NOT NULL THEN 'key_project' END,
                    CASE WHEN k.role IS NOT NULL OR k.addresses IS NOT NULL THEN 'key_bounds' END,
                    CASE WHEN who.facts ? 'acts_for' THEN 'acts_for' END,
                    CASE WHEN who.facts ? 'signed_out_at' AND k.version IS NULL THEN 'sign_out' END,
                    CASE WHEN b.expires_at IS NOT NULL THEN 'grant_end' END], NULL)
                THEN coalesce(s.version, CASE WHEN who.facts ? 'disabled_as' THEN 1 END) ELSE 0 END,
           CASE WHEN who.facts ? 'disabled_as' THEN 'disabled' ELSE s.state END,
           coalesce(l.is_limited OR project_limit.is_set, false),
           p.version, p.state, CASE WHEN ql3.counts_for(b.eligible_as, asked.group_list) THEN b.version END,
           b.state, b.role, b.expires_at,
           CASE WHEN further IS NULL THEN ql3.grants_of_groups(asked.project_id, asked.group_list)
                WHEN num_nonnulls(asked.group_list, b.keeps, k.role, k.addresses, k.grace_until, who.facts) > 0 THEN jsonb_build_object(
                    'groups', ql3.grants_of_groups(asked.project_id, asked.group_list),
                    'kept', CASE WHEN b.keeps IS NOT NULL
                                 THEN ql3.kept_grants(b.project_id, b.subject_type, b.subject_id, b.keeps, asked.group_list) END,
                    'key', CASE WHEN k.role IS NOT NULL OR k.addresses IS NOT NULL OR k.grace_until > statement_timestamp()
                                THEN ql3.key_terms(k.credential_id, k.version) END,
                    'person', who.facts) END
    FROM unnest(credential_ids, subject_types, subject_ids, project_ids, group_lists[:requests], digest_lists)
        WITH ORDINALITY AS asked (credential_id, subject_type, subject_id, project_id, group_list, digest_list, place)
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.api_credentials k
        WHERE k.credential_id = coalesce(ql3.imported_key_id(asked.digest_list), asked.credential_id)
        ORDER BY k.version DESC LIMIT 1) k ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.identity_subjects s
        WHERE s.subject_type = coalesce(k.subject_type, asked.subject_type)
          AND s.subject_id = coalesce(k.subject_id, asked.subject_id) LIMIT 1) s ON true
    -- OFFSET keeps it to one call, however often its result is used.
    CROSS JOIN LATERAL (
        SELECT CASE WHEN s.signed_out_at IS NOT NULL THEN ql3.person_facts(caller.type, caller.id, caller.person)
                    WHEN strpos(caller.id, ':') > 0 AND caller.type IN ('user', 'mcp_client', 'agent')
                    THEN coalesce((SELECT ql3.lone_person_facts()) -> (caller.type || ':' || split_part(caller.id, ':', 1)),
                                  ql3.person_facts(caller.type, caller.id, caller.person)) END AS facts
        FROM (SELECT coalesce(k.subject_type, asked.subject_type), coalesce(k.subject_id, asked.subject_id),
                     further -> 'people' ->> (asked.place::integer - 1)) caller (type, id, person)
        OFFSET 0) who
    LEFT JOIN LATERAL (
        SELECT ql3.is_in_force(l) AS is_limited FROM ql3.limits l
        WHERE l.subject_type = s.subject_type AND l.subject_id = s.subject_id ORDER BY l.version DESC LIMIT 1) l ON true
    LEFT JOIN LATERAL (
        SELECT ql3.is_in_force(l) AS is_set FROM ql3.limits l
        WHERE l.subject_type = 'project' AND l.subject_id = asked.project_id ORDER BY l.version DESC LIMIT 1) project_limit ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.projects p WHERE p.project_id = asked.project_id LIMIT 1) p ON true
    LEFT JOIN LATERAL (
        SELECT * FROM ql3.project_role_bindings b
        WHERE b.project_id = asked.project_id AND b.subject_type = s.subject_type AND b.subject_id = s.subject_id
        ORDER BY b.version DESC LIMIT 1) b ON true
    ORDER BY asked.place;
END
$$;
