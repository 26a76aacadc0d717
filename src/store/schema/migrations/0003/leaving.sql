-- Off-boarding follows the ledger from each giver to what they handed out.
CREATE INDEX change_ledger_by_actor ON ql3.change_ledger (actor);
CREATE INDEX change_ledger_by_person ON ql3.change_ledger (on_behalf_of) WHERE on_behalf_of IS NOT NULL;
