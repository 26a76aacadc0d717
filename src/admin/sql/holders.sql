-- For each project of $1 and subject of $2: whether the project may hand out the subject's keys, and its roles there.
-- Tokens name their subjects ISSUER:ID. Any other name is free until it has had a key or a role.
SELECT coalesce(ql3.project_of_program(kind, id) = project, strpos(id, ':') = 0
           AND NOT EXISTS (SELECT FROM ql3.api_credentials WHERE subject_type = kind AND subject_id = id OFFSET 0)
           AND NOT EXISTS (SELECT FROM ql3.change_ledger WHERE subject = name AND action = 'role.grant' OFFSET 0)) AS is_own,
       ARRAY(SELECT role FROM ql3.current_grants
             WHERE project_id = project AND grantee_type = kind AND grantee_id = id AND is_live ORDER BY version) AS roles
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY asked (project, name, place),
     split_part(name, ':', 1) kind, substr(name, strpos(name, ':') + 1) id
ORDER BY place
