-- What each of its permission's conditions came to when an approval was asked for. Its approver is shown that.
ALTER TABLE ql3.approvals ADD conditions jsonb;
