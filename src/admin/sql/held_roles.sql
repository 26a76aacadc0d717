-- The highest built-in role in each project, and then each custom one, of the subject $1:$2 and the groups $3.
-- $4 is the only project, if any.
SELECT DISTINCT ON (project_id, custom) project_id, p.state AS project_state, role, expires_at,
       CASE grantee_type WHEN 'group' THEN 'group:' || grantee_id END AS "group"
FROM ql3.current_grants JOIN ql3.projects p USING (project_id),
     array_position('{owner,admin,operator,viewer}'::text[], role) rank,
     LATERAL (SELECT CASE WHEN rank IS NULL THEN role ELSE '' END AS custom) named
WHERE ((grantee_type = $1 AND grantee_id = $2) OR (grantee_type = 'group' AND grantee_id = ANY ($3::text[])))
  AND ($4::text IS NULL OR project_id = $4) AND is_live AND ql3.counts_for(eligible_as, array_to_string($3, E'\n'))
ORDER BY project_id, custom, rank, expires_at DESC, grantee_type = 'group'
LIMIT 1000
