-- Five summaries of the rows in `matching`, which are read once. $11 is a bucket's length, in seconds.
requests AS (
    SELECT occurred_at, subject_type, subject_id, project_id, operation_id, outcome,
           details ->> 'source_ip' AS source_ip, details #>> '{refused,subject}' AS refused_subject,
           CASE WHEN outcome <> 'allowed' THEN reasons[1] END AS refusal
    FROM matching
), tallies AS (
    SELECT date_bin(make_interval(secs => $11), occurred_at, 'epoch') AS start, outcome, count(*) AS requests
    FROM requests GROUP BY 1, 2
), callers AS (
    SELECT subject_type || ':' || subject_id AS subject, count(*) AS requests, count(refusal) AS refused,
           max(occurred_at) AS last_at
    FROM requests WHERE subject_id IS NOT NULL GROUP BY subject_type, subject_id ORDER BY 2 DESC, 4 DESC LIMIT 10
), operations AS (
    SELECT project_id, operation_id, count(*) AS requests, count(refusal) AS refused, max(occurred_at) AS last_at
    FROM requests GROUP BY 1, 2 ORDER BY 3 DESC, 5 DESC LIMIT 50
), addresses AS (
    SELECT source_ip, count(*) AS requests, max(occurred_at) AS last_at
    FROM requests WHERE source_ip IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 3 DESC LIMIT 10
), refusals AS (
    SELECT coalesce(subject_type || ':' || subject_id, refused_subject) AS subject, project_id, operation_id, outcome,
           refusal AS reason, count(*) AS requests, max(occurred_at) AS last_at
    FROM requests WHERE refusal IS NOT NULL GROUP BY 1, 2, 3, 4, 5 ORDER BY 6 DESC, 7 DESC LIMIT 20
)
SELECT to_json(ARRAY(SELECT tallies FROM tallies)), json_build_object(
    'callers', ARRAY(SELECT callers FROM callers), 'operations', ARRAY(SELECT operations FROM operations),
    'addresses', ARRAY(SELECT addresses FROM addresses), 'refusals', ARRAY(SELECT refusals FROM refusals))
