-- The tallies by kind, the busiest first. $13 is how many.
SELECT json_build_object(
    'requests', coalesce(sum(requests), 0), 'kind_count', count(*), 'exceeds_period', coalesce(bool_or(exceeds), false),
    'kinds', coalesce(jsonb_agg(to_jsonb(kind) || jsonb_build_object('requests', requests, 'last_occurred_at', last_at)
                                ORDER BY place) FILTER (WHERE place <= $13), '[]'))
FROM (SELECT kind, sum(requests) AS requests, max(last_at) AS last_at, bool_or(first_at < $1 OR last_at >= $2) AS exceeds,
             row_number() OVER (ORDER BY sum(requests) DESC, kind) AS place
      FROM tallied GROUP BY kind) kinds
