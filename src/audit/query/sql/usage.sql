-- Admitted requests by the dimensions in $13, without the operations in $14. $15 is how many lines.
, counts AS (
    SELECT subject, operation, project, sum(requests) AS requests,
           -- The ID of `api_credential:ID:VERSION`. A regular expression is far slower.
           CASE WHEN credential ^@ 'api_credential:' THEN left(substr(credential, 16), -strpos(reverse(credential), ':')) END AS key
    FROM (SELECT CASE WHEN 'subject' = ANY ($13) THEN subject END AS subject,
                 CASE WHEN 'key' = ANY ($13) THEN authentication_id END AS credential,
                 CASE WHEN 'operation' = ANY ($13) THEN operation_id END AS operation,
                 CASE WHEN 'project' = ANY ($13) THEN project_id END AS project, sum(requests) AS requests
          FROM requests WHERE operation_id <> ALL ($14) GROUP BY 1, 2, 3, 4) by_credential
    GROUP BY 1, 2, 3, 5
)
SELECT to_json(counts) FROM counts ORDER BY requests DESC, subject, key, operation, project LIMIT $15
