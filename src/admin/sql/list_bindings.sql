FROM ql3.project_role_bindings b
WHERE NOT EXISTS (
    SELECT FROM ql3.project_role_bindings later
    WHERE (later.project_id, later.subject_type, later.subject_id) = (b.project_id, b.subject_type, b.subject_id)
      AND later.version > b.version)
  AND ($1::text IS NULL OR project_id = $1)
  AND ($2::text IS NULL OR (subject_type = $2 AND subject_id = $3))
  AND ($4 OR state = 'active')
  AND (project_id, subject_type, subject_id) > ($5, $6, $7)
ORDER BY project_id, subject_type, subject_id LIMIT $8
