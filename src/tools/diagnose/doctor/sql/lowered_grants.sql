-- The grants that are revoked, or give less than they once did. The gate's login cannot see who changed them.
SELECT grantee || ' in ' || project_id
FROM (SELECT project_id, subject_type || ':' || subject_id AS grantee, version, state, role, expires_at
      FROM ql3.project_role_bindings
      UNION ALL
      SELECT project_id, 'group:' || group_id, version, state, role, expires_at FROM ql3.group_role_bindings) versions,
     array_position('{viewer,operator,admin,owner}'::text[], role) rank,
     coalesce(expires_at, 'infinity') ends
GROUP BY project_id, grantee
HAVING (array_agg(state ORDER BY version DESC))[1] = 'revoked'
    OR (array_agg(rank ORDER BY version DESC))[1] < max(rank)
    OR (array_agg(ends ORDER BY version DESC))[1] < max(ends)
