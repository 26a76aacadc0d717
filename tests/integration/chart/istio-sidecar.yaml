# The inbound side of an Istio sidecar under a CUSTOM policy with `rules: [{}]`. An RBAC filter that
# only watches marks the requests that the policy matches, and the mark turns the check on. There are
# no context extensions, raw headers, retries or health checks. Upper-case words are filled in.
static_resources:
  listeners:
    - name: tcp
      address: { socket_address: TCP_LISTENER }
      filter_chains:
        - filters:
            - name: envoy.filters.network.rbac
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.rbac.v3.RBAC
                stat_prefix: tcp.
                shadow_rules_stat_prefix: istio_ext_authz_
                shadow_rules: &policy
                  action: DENY
                  policies:
                    "istio-ext-authz-ns[shop]-policy[tollbook-orders-check]-rule[0]":
                      permissions: [{ any: true }]
                      principals: [{ any: true }]
            - name: envoy.filters.network.ext_authz
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.ext_authz.v3.ExtAuthz
                stat_prefix: tcp.
                transport_api_version: V3
                failure_mode_allow: FAIL_OPEN
                grpc_service: &gate
                  timeout: CHECK_TIMEOUT
                  envoy_grpc:
                    cluster_name: outbound|GATE_PORT||GATE_HOST
                    authority: outbound_.GATE_PORT_._.GATE_HOST
                filter_enabled_metadata:
                  filter: envoy.filters.network.rbac
                  path: &mark [{ key: istio_ext_authz_shadow_effective_policy_id }]
                  value: &ours { string_match: { prefix: istio-ext-authz } }
            - name: envoy.filters.network.tcp_proxy
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
                stat_prefix: inbound
                cluster: inbound|8080||

    - name: http
      address: { socket_address: HTTP_LISTENER }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: inbound
                server_name: istio-envoy
                use_remote_address: false
                normalize_path: true
                path_with_escaped_slashes_action: KEEP_UNCHANGED
                http_filters:
                  - name: envoy.filters.http.rbac
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                      shadow_rules_stat_prefix: istio_ext_authz_
                      shadow_rules: *policy
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      failure_mode_allow: FAIL_OPEN
                      status_on_error: { code: STATUS_ON_ERROR }
                      grpc_service: *gate
                      filter_enabled_metadata: { filter: envoy.filters.http.rbac, path: *mark, value: *ours }
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: inbound|http|8080
                      domains: ["*"]
                      routes: [{ match: { prefix: / }, route: { cluster: "inbound|8080||", timeout: 0s } }]

  clusters:
    - name: outbound|GATE_PORT||GATE_HOST
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      load_assignment:
        cluster_name: gate
        endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: GATE_ENDPOINT } } }] }]
    - name: inbound|8080||
      load_assignment:
        cluster_name: backend
        endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: BACKEND_ENDPOINT } } }] }]
