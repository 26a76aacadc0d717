DELETE FROM ql3.expected_catalog;
INSERT INTO ql3.expected_catalog SELECT * FROM ql3.describe_catalog();
