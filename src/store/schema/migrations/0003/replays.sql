-- The portal stored a request as [project, command]. A command now names its own project, wherever it is made.

UPDATE ql3.idempotency_keys
SET request = jsonb_set(request, '{0}', CASE request #>> '{0,1,0}'
    WHEN 'role.grant' THEN request #> '{0,1}' ELSE (request #> '{0,1}') || jsonb_build_array(request #> '{0,0}') END)
WHERE jsonb_typeof(request #> '{0,1}') = 'array';
