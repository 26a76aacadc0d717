-- The approvals that could still be used, by what their approver's right rests on. None waits or lasts for over a day.
SELECT d.approver, a.project_id, array_agg(a.approval_id) AS ids
FROM ql3.approvals a JOIN ql3.current_decisions d USING (approval_id)
WHERE a.requested_at > now() - interval '2 days' AND a.used_by IS NULL
  AND d.state = 'granted' AND d.approver IS NOT NULL AND now() < d.decided_at + a.lifetime
GROUP BY 1, 2
