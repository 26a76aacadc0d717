# docs/deployment.md walks through an installation, and ci/ holds complete examples.
# A value that is commented out is off. No secret is a value: each is a reference to a Secret.

# As a dependency with `condition: tollbook.enabled`, this turns the whole chart on or off.
# enabled: true

image:
  repository: tollbook  # build the Dockerfile and push it to a registry of your own
  # tag: 0.2.0          # default: the chart's appVersion
  # digest: sha256:…    # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

# The `--name` that `tollbook bootstrap` was given. Secrets are by default INSTALLATION-runtime and so on.
installation: tollbook

# One login for each workload. `secret` names its Secret, in which `urlKey` holds a libpq URL. Add `passwordKey`
# for a password that is kept apart from it: that file is read again for each new connection.
database:
  runtime: {urlKey: url}    # the gate
  owner: {urlKey: url}      # the migration Job
  archivist: {urlKey: url}  # the sealer and the maintenance CronJob
  admin: {urlKey: url}      # the portal, the admin API and the one-off pod
  auditor: {urlKey: url}    # the exporter and the verify CronJob

# For Secrets that hold no URL, but `username` and `password` (or a login's `usernameKey` and `passwordKey`).
# databaseUrl: postgres://pg-rw:5432/tollbook?sslrootcert=/etc/tollbook/ca/pg.crt

# Containers that start first and stop last in every pod that has a login, such as a cloud's SQL proxy.
databaseProxy:
  containers: []
  volumes: []

# A ConfigMap of PEM files, mounted at /etc/tollbook/ca: name them in a URL's
# `sslrootcert`, in a `caFile` or in the registry.
# caConfigMap: tollbook-ca

# The gate reads these once, at start. At least one of them, or `oidc`, is needed.
credentials:
  pepper: {key: pepper}  # in INSTALLATION-pepper, or in `secret`; null turns API keys off
  # token: {secret: tollbook-tokens, key: token}
  # previousToken: {secret: tollbook-tokens, key: previous}
  # policyWriteToken: {secret: tollbook-tokens, key: policy-write}
  # assertionKey: {secret: tollbook-assertions, key: keys}  # signs for `backend.assertion`; read again as it changes
  # importedKeyPattern: "^sk_live_[A-Za-z0-9]{32}$"  # which credentials are keys that another system issued

# oidc:
#   issuer: https://login.example.com
#   clientId: tollbook
#   groupsClaim: groups
#   subjectClaim: oid
#   personClaim: oid
#   loginOrigins: [https://login.example.com]
#   scopes: [openid, offline_access, groups]
#   caFile: /etc/tollbook/ca/issuer.pem
#   session:                        # the client that signs browsers in on `session` routes
#     clientId: tollbook-sites
#     clientSecret: tollbook-sites  # a Secret with `client-secret`, here or in an Envoy Gateway target's namespace
#     authorizationEndpoint: https://login.example.com/authorize  # with both, Envoy starts while the issuer is down
#     tokenEndpoint: https://login.example.com/token

# The registry, from one of these three. With none, the built-in one is used. The first two are checked
# before anything is changed.
# routes:                  # as YAML here, or from a file with `--set-file routes=routes.yaml`
# routeFiles:              # a file for each team: `--set-file routeFiles.orders=orders.yaml`
# routesConfigMap: routes  # an existing ConfigMap of *.yaml files; the gate reloads when it changes
# catalogs:                # beside either of the first two: `--set-file catalogs.tools=tools.json` is `catalog: tools.json`
reloadRoutes: false        # a change to `routes` or `routeFiles` is reloaded, and does not roll the gate

# Tells approvers that a request is waiting for them.
approvals: {}
#   webhookUrl: {secret: tollbook-webhook, key: url}
#   webhookSecret: {secret: tollbook-webhook, key: secret}  # signs each message
#   portalUrl: https://tollbook.example.com                 # for the link in it
#   ttl: 1h                                                 # how long an approval lasts

mode: enforce  # `shadow` lets every request pass: only for backends that still authenticate
forwardAuthorization: false

log:
  level: info
  format: json

gate:
  replicas: 2
  port: 9191
  opsPort: 9192
  checkTimeoutSeconds: 3  # proxies are told to wait two seconds longer
  drainSeconds: 5         # the grace period follows from this and the timeout
  # maxInFlight: 1024
  # failuresPerSource: 300
  # failuresTotal: 1200
  # trustedHops: 1        # load balancers in front of the proxy that add to x-forwarded-for
  # durableStorage: true  # for a database such as Neon, which has fsync off and is durable by other means
  # TLS on the gRPC port, for use without a mesh. Renewals need no restart.
  # tls:
  #   secret: tollbook-tls                            # with tls.crt and tls.key
  #   clientCa: {secret: tollbook-tls, key: ca.crt}   # demands client certificates
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  autoscaling:
    enabled: false
    maxReplicas: 6   # `replicas` is the minimum
    targetCpu: 600m  # a replica runs on one thread, so it cannot use much more than 1000m
  podDisruptionBudget: true
  topologySpreadConstraints: []  # empty: prefer different nodes and zones
  extraEnv: []                   # OTEL_* and any setting that has no value here
  extraVolumes: []
  extraVolumeMounts: []
  extraContainers: []

jobs:
  # A sidecar that outlives the command would keep a Job from finishing, so Jobs opt out of Istio's.
  # Turn this on if the database can be reached only through the mesh: they then get a native one.
  meshSidecar: false
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}

migration:
  enabled: true  # off, run `tollbook migrate` yourself; the registry is still checked

# Seals the audit and makes partitions ahead.
maintenance:
  enabled: true
  schedule: "17 * * * *"
  # retain: 400d                           # archives and then drops older partitions, to one of these two
  # archiveBucket: s3://evidence/archives  # see `objectStore`
  # archiveClaim: tollbook-archive         # an existing PersistentVolumeClaim
  # The migration sets the database's own floor to `retain`, or to `never` without it.

# Signs each audit row within 10 seconds, so that a stranger can check it.
sealer:
  enabled: true
  # By default it makes a key on a claim of its own, in the default storage class, and keeps there what it has signed.
  # signingKey: {secret: tollbook-signing, key: key}  # the file that `tollbook audit keygen` wrote
  # checkpointBucket: s3://evidence/log               # with signingKey, in place of a claim; see `objectStore`
  # checkpointClaim: tollbook-checkpoints             # an existing PersistentVolumeClaim, which `verify` mounts too
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}

# How the workloads `seal`, `maintain`, `verify` and `cli` reach those buckets. Each uses its own cloud identity (see
# `serviceAccountAnnotations`), unless `keys` names a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
# The sealer believes its store, so let only `seal` write under `checkpointBucket`.
objectStore: {}
#   endpoint: https://s3.example.com  # default: AWS
#   region: eu-west-1
#   keys: {seal: s3-log-writer, maintain: s3-archive-writer, verify: s3-reader, cli: s3-reader}
#   extraEnv: [{name: SSL_CERT_FILE, value: /etc/tollbook/ca/store.pem}]

# Recomputes the seals. The Job fails if a sealed row was changed, removed or inserted.
verify:
  enabled: false
  schedule: "47 3 * * *"
  against: []  # seals that you kept elsewhere, as "NUMBER:HASH"
  # accept: []  # acknowledged findings to pass, as `audit acknowledge` prints them
  # skipArchives: true  # believes the database about what was archived, and does not read all of `maintenance`'s archives
  # keys: [example.com/audit+…]  # verifier keys: it then checks the signed log too, against the sealer's checkpoints

# Writes each audit row to its pod's log as a line of JSON, for a log shipper to take to a SIEM.
exporter:
  enabled: false
  # cursorClaim: tollbook-cursor  # an existing PersistentVolumeClaim, which keeps its position; needed
  maxRate: 1000                   # rows a second: the kubelet rotates the log whether or not it was shipped
  # format: ocsf                  # default: jsonl
  # checkpoints: true             # adds the signed log's checkpoints
  # since: 7d                     # where the first run starts; default: the oldest row
  # results: true                 # adds the results of followed requests
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

istio:
  enabled: false
  provider: tollbook  # the name in meshConfig.extensionProviders; the notes print the entry
  rootNamespace: istio-system
  ambient: false      # in ambient mode, NetworkPolicies also admit Istio's tunnel and its probes
  # A CUSTOM AuthorizationPolicy for each.
  targets: []
  # - name: api
  #   namespace: shop
  #   at: sidecar             # or gateway, or waypoint
  #   selector: {app: api}    # a sidecar or a gateway
  #   targetRefs: [{kind: Gateway, name: waypoint}]  # a waypoint, with all that uses it, or a gateway
  #   hosts: [api.example.com]  # a gateway only; HTTP for other hosts goes unchecked
  #   # Plain TCP and TLS passthrough are cut off on every port that is checked, whatever `hosts` says.
  #   # Ports are the pod's at a sidecar or a gateway, and the Service's at a waypoint.
  #   ports: [80, 443, 8080, 8443]  # a gateway only: check just these, its HTTP and HTTPS ports
  #   uncheckedPorts: [9090]        # check all but these: metrics, or plain TCP
  #   # For MCP, approvals and `args`, whose bodies the gate reads. Anything but ["*"] needs Istio to allow two providers.
  #   bodyPaths: [/mcp]
  # The only identities that may call Check. Empty: any. The gate must be in the mesh.
  callers: []
  # - cluster.local/ns/shop/sa/api

envoyGateway:
  enabled: false
  # A SecurityPolicy for each.
  targets: []
  # - name: api
  #   namespace: shop
  #   targetRefs: [{kind: HTTPRoute, name: api}]  # or GRPCRoute, or Gateway; `sectionName` picks one rule
  #   service: orders        # the registry's service whose routes decide
  #   sendBodies: true       # for MCP, approvals and `args`; Envoy Gateway then refuses a body over `maxBody`
  #   signInHost: notebooks.example.com  # signs browsers in; see ci/sign-in-values.yaml
  #   recomputeRoute: false  # keeps the route that the client's own headers picked, forged ones included
  #   merge: false           # replaces the Gateway's policies on these routes, and does not add to them
  #   keepTimeout: true      # no BackendTrafficPolicy, which lifts the 15 seconds from MCP routes

# Has the targets above send the gate their streams and MCP calls, so that a revocation closes them and the audit has
# their results. The chart's own Envoy always does. A waypoint cannot.
# At Envoy Gateway it replaces an EnvoyExtensionPolicy of your own on the Gateway.
followRequests: false

# An Envoy that enforces in front of its backends.
frontEnvoy:
  enabled: false
  # A backend is an http or https URL, or HOST:PORT to send it the client's Host.
  # apiBackend: http://api.shop.svc.cluster.local:8080  # for the routes of no service
  # services:
  #   orders: {backend: "http://orders.shop.svc.cluster.local:8080", hosts: [shop.example.com]}
  #   search: {backend: "https://search.internal", prefix: /search, caFile: /etc/tollbook/ca/search.pem}
  # caFile: /etc/tollbook/ca/backends.pem  # from caConfigMap, for other https backends; default: the image's CAs
  # With gate.tls: a Secret with ca.crt, and with tls.crt and tls.key if the gate demands them. Envoy
  # reads it at start, and expects the gate's certificate to name the Service in full.
  # gateTlsSecret: tollbook-envoy-tls
  image: envoyproxy/envoy:distroless-v1.40.2
  replicas: 2
  port: 8080
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}

# The first check removes the bearer, so a second one refuses the request. Enforcing at more than one
# kind of proxy is refused until you state here that no request passes through two of them.
proxiesAreDisjoint: false

# Backends with no auth code, which only the enforcing proxy may reach.
backends: []
# - name: api
#   namespace: shop
#   selector: {app: api}
#   principals: [cluster.local/ns/istio-ingress/sa/istio-ingress]  # an Istio DENY policy for all others
#   from: [{namespaceSelector: …, podSelector: …}]  # a NetworkPolicy; the front Envoy is added to it

# Helm leaves the policies on targets and backends in place when they, or the release, are removed,
# so that an uninstall closes a backend and does not open it. Delete them with kubectl.
keepPolicies: true

# Tollbook's own page for approvals, keys, access and the audit, at /tollbook/ on the front Envoy. If that
# is off, it runs all the same, for the portal alone.
portal:
  enabled: false
  # host: tollbook.example.com      # the only name by which it is served
  # adminGroups: [platform-admins]  # groups of `oidc` that manage every project
  replicas: 2
  port: 9194
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  extraEnv: []
  # extraVolumes and extraVolumeMounts: the files that an issuer with `applies_access` names

adminApi:
  enabled: false
  # tls:
  #   secret: tollbook-admin-tls
  #   clientCa: {secret: tollbook-admin-tls, key: ca.crt}
  # allowedClients: [spiffe://example.com/portal]
  replicas: 1
  port: 9193
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

# Ingress to the gate and the admin API. Each list holds NetworkPolicy peers; an empty one admits nobody.
networkPolicy:
  enabled: false
  checkFrom: []  # the front Envoy is added
  metricsFrom: []
  adminFrom: []

# For the Prometheus Operator. `labels` are those that your Prometheus selects by.
monitoring:
  serviceMonitor: false
  alerts: false  # needs serviceMonitor
  maxSealAgeHours: 3  # keep it above the time between runs of `maintenance`
  interval: 30s
  labels: {}
  dashboard: false  # a ConfigMap that Grafana's sidecar loads
  # dashboardLabels: {grafana_dashboard: "1"}

# For `helm template --show-only templates/cli-pod.yaml`: a pod in which to run admin commands.
cliPod: false

# For every pod.
pods:
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # priorityClassName: high
  user: 65532  # null where the platform assigns one, as OpenShift does

# By workload, for cloud identities: gate, migrate, seal, maintain, verify, export, portal, admin, cli or envoy.
serviceAccountAnnotations: {}
#   gate: {iam.gke.io/gcp-service-account: gate@example.iam.gserviceaccount.com}

# Installed with the release. A mapping is taken as it is, and a string is a template.
extraObjects: []

bindAddress: 0.0.0.0  # "[::]" in an IPv6 cluster
clusterDomain: cluster.local
# fullnameOverride: tollbook
