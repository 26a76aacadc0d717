# A signed audit, with its checkpoints and archives in a bucket. No pod needs a volume or a cloud key.
#
#   tollbook audit keygen example.com/audit --out key
#   kubectl -n tollbook create secret generic tollbook-signing --from-file key

sealer:
  enabled: true
  signingKey: {secret: tollbook-signing, key: key}
  checkpointBucket: s3://evidence/log

maintenance:
  retain: 400d
  archiveBucket: s3://evidence/archives

objectStore:
  region: eu-west-1

# The sealer believes its store, so only its own role may write under log/.
serviceAccountAnnotations:
  seal: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/evidence-log-writer"}
  maintain: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/evidence-archive-writer"}
  verify: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/evidence-reader"}
  cli: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/evidence-reader"}

monitoring:
  serviceMonitor: true
  alerts: true
