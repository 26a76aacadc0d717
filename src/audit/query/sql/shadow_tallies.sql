-- An hour's tally counts whole if any part of it lies in the period, so none is missed.
SELECT error, why, operation_id, service, host, method, path,
       sum(requests)::bigint AS requests, max(last_at) AS last_occurred_at,
       (sum(sum(requests)) OVER ())::bigint AS all_requests, count(*) OVER () AS kind_count,
       coalesce(bool_or(bool_or(first_at < $1 OR last_at >= $2)) OVER (), false) AS exceeds_period
FROM ql3.shadow_tallies
WHERE ($1 IS NULL OR last_at >= $1) AND ($2 IS NULL OR first_at < $2) AND ($3 IS NULL OR operation_id IN ('', $3))
GROUP BY 1, 2, 3, 4, 5, 6, 7
ORDER BY 8 DESC, 1, 2, 3, 4, 5, 6, 7
LIMIT $4
