-- The archivist notes last uses too, so that they are kept up where no portal runs, and outlive their rows.

SELECT ql3.declare_rights('{archivist}', 'EXECUTE', '{note_uses}');
