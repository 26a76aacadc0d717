-- Summaries of the requests, which are read once. $14 is a bucket's length in seconds, and $15 how many operations to
-- list. With $16, those with refusals come first.
, matching AS (
    SELECT requests, occurred_at, subject, project_id, operation_id, outcome, source_ip, why,
           CASE WHEN outcome <> 'allowed' THEN reasons[1] END AS refusal
    FROM requests
), bars AS (
    SELECT date_bin(make_interval(secs => $14), occurred_at, 'epoch') AS start, outcome, sum(requests) AS requests
    FROM matching GROUP BY 1, 2
), callers AS (
    SELECT subject, sum(requests) AS requests, coalesce(sum(requests) FILTER (WHERE refusal IS NOT NULL), 0) AS refused,
           max(occurred_at) AS last_at
    FROM matching WHERE subject IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 4 DESC LIMIT 10
), operations AS (
    SELECT project_id, operation_id, sum(requests) AS requests,
           coalesce(sum(requests) FILTER (WHERE refusal IS NOT NULL), 0) AS refused, max(occurred_at) AS last_at
    FROM matching WHERE operation_id <> '' GROUP BY 1, 2
), addresses AS (
    SELECT source_ip, sum(requests) AS requests, max(occurred_at) AS last_at
    FROM matching WHERE source_ip IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 3 DESC LIMIT 10
), refusals AS (
    SELECT subject, project_id, operation_id, outcome, refusal AS reason, coalesce(max(why), '') AS meaning,
           sum(requests) AS requests, coalesce(sum(requests) FILTER (WHERE why IS NOT NULL), 0) AS unrecorded,
           max(occurred_at) AS last_at
    FROM matching WHERE refusal IS NOT NULL GROUP BY 1, 2, 3, 4, 5
)
SELECT json_build_object(
    'bars', ARRAY(SELECT bars FROM bars),
    'rankings', json_build_object(
        'callers', ARRAY(SELECT callers FROM callers),
        'operations', ARRAY(SELECT operations FROM operations
                            ORDER BY CASE WHEN $16 THEN refused END DESC, requests DESC, last_at DESC LIMIT $15),
        'operation_count', (SELECT count(*) FROM operations),
        'addresses', ARRAY(SELECT addresses FROM addresses),
        'refusals', ARRAY(SELECT refusals FROM refusals ORDER BY requests DESC, last_at DESC LIMIT 20),
        'refusal_count', (SELECT count(*) FROM refusals)),
    'unrecorded', ({unrecorded}))
