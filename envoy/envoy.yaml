# Envoy in front of the backends and the console, with every request decided by Tollbook.
# `tollbook envoy-config` fills in this template. It suits Envoy 1.36 and later.

# Off unless asked for: the admin port has no authentication, and can stop Envoy.
admin: ${admin}

# The routes that send bodies match by regular expressions, which Envoy by default keeps very short.
layered_runtime:
  layers:
    - name: static
      static_layer: { re2.max_program_size.error_level: 1000000 }

overload_manager:
  resource_monitors:
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        max_active_downstream_connections: 50000

static_resources:
  secrets: ${secrets}
  listeners:
    - name: front
      address: ${listen}
      # Past this, Envoy answers 413 without asking the gate. In 1.36, a route's own limit comes too late.
      per_connection_buffer_limit_bytes: ${buffer_limit}
      filter_chains:
        - transport_socket: ${listener_tls}
          filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: front

                # By default a client chooses its own address, scheme and request id.
                use_remote_address: true
                xff_num_trusted_hops: ${trusted_hops}
                always_set_request_id_in_response: true
                request_headers_timeout: 30s

                http_protocol_options:
                  # Health checkers speak HTTP/1.0, often with no host.
                  accept_http_10: true
                  default_host_for_http_10: localhost
                  # Apache HttpClient offers this upgrade on plain requests, which Envoy would refuse.
                  ignore_http_11_upgrade: [{ prefix: TLS/, ignore_case: true }]

                # Envoy applies these again after the gate has added its headers, and then fails a
                # request whose row says `allowed`. So they leave room, and the first filter holds
                # clients to the real limits.
                max_request_headers_kb: 96
                common_http_protocol_options: { max_headers_count: 200 }

                # The gate, the routes below and the backend all see the path as it was sent, and
                # the gate refuses any that could be read in two ways. What normalization does to
                # a path differs between Envoy versions.
                normalize_path: false
                merge_slashes: false
                path_with_escaped_slashes_action: KEEP_UNCHANGED

                # The handshake goes through the filters below, like any other request.
                upgrade_configs:
                  - upgrade_type: websocket

                http_filters:
                  # 100 headers and 60 KiB, and the seven that Envoy has added by now.
                  - name: header_limits
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                      rules:
                        action: DENY
                        policies:
                          tollbook_too_many_headers:
                            permissions: [{ any: true }]
                            principals: [{ any: true }]
                            condition:
                              call_expr:
                                function: _>_
                                args:
                                  - call_expr:
                                      function: size
                                      args: [{ select_expr: { operand: &request { ident_expr: { name: request } }, field: headers } }]
                                  - const_expr: { int64_value: 107 }
                          tollbook_headers_too_large:
                            permissions: [{ any: true }]
                            principals: [{ any: true }]
                            condition:
                              call_expr:
                                function: _>_
                                args:
                                  - select_expr: { operand: *request, field: total_size }
                                  - const_expr: { int64_value: 61696 }
                  # Signs browsers in, on the hosts that have `session` routes.
                  - ${sign_in_filters...}
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      # Otherwise the gate sees `!` for a byte of an HTTP/2 path that is not UTF-8,
                      # while the backend gets the byte.
                      encode_raw_headers: true
                      # Otherwise a route that matches on an identity header is picked by the
                      # client's forged copy, before the gate replaces it.
                      clear_route_cache: true
                      # Set if the gate reads the bodies of some routes. Envoy takes `pack_as_bytes`
                      # only from here, so each virtual host turns this off, and those routes on.
                      with_request_body: ${buffering}
                      # With no answer from the gate, nothing passes. The default status, 403,
                      # would tell clients not to try again.
                      failure_mode_allow: false
                      status_on_error: { code: ServiceUnavailable }
                      # Its timeout is longer than the gate's own limit (TOLLBOOK_CHECK_TIMEOUT), so that
                      # the gate says why it failed. Envoy's default is 200ms. If a request may wait for an
                      # approval, it allows for that too.
                      grpc_service: ${check_service}
                  # Sends the gate those requests that the check asked to follow, and no others.
                  - name: tollbook_follow
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher
                      extension_config:
                        name: composite
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.composite.v3.Composite
                      xds_matcher:
                        matcher_tree:
                          # A header, since Istio's build of Envoy cannot match on metadata.
                          input:
                            name: kind
                            typed_config:
                              "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                              header_name: x-tollbook-follow
                          exact_match_map:
                            map: ${follow_filters}
                  # Mends the redirects of a backend that has another name or path than clients use.
                  - ${backend_filters...}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

                # No route turns the check off: the gate's registry alone says what is public.
                route_config:
                  max_direct_response_body_size_bytes: 1048576
                  ignore_port_in_host_matching: true
                  # The host and the path's prefix pick a backend, and tell the gate its service's
                  # name. The routes have no timeout, since the default of 15s would cut an
                  # export or a stream short. One that is silent for five minutes is still closed.
                  virtual_hosts:
                    - ${virtual_hosts...}

                # Envoy's own refusals take the form of the gate's.
                local_reply_config:
                  mappers:
                    - filter:
                        extension_filter:
                          name: envoy.access_loggers.extension_filters.cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            # A gRPC-Web client reads the status only if there is no JSON.
                            expression: >-
                              (response.code_details == 'ext_authz_error' || response.code_details.startsWith('ext_proc_error'))
                              && !('content-type' in request.headers
                              && request.headers['content-type'].startsWith('application/grpc-web'))
                      status_code: 503
                      body: { inline_string: '{"error":"audit_unavailable"}' }
                      body_format_override: &as-json
                        content_type: application/json
                        text_format_source: { inline_string: "%LOCAL_REPLY_BODY%" }
                      headers_to_add: [&no-store { header: { key: cache-control, value: no-store } }]
                    - filter:
                        extension_filter:
                          name: envoy.access_loggers.extension_filters.cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code == 400 && response.code_details != 'ext_authz_denied'
                      body: { inline_string: '{"error":"invalid_request"}' }
                      body_format_override: *as-json
                      headers_to_add: [*no-store]
                    - filter:
                        extension_filter:
                          name: envoy.access_loggers.extension_filters.cel
                          typed_config:
                            "@type": type.googleapis.com/envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter
                            expression: response.code_details.startsWith('rbac_access_denied_matched_policy[tollbook_')
                      status_code: 431
                      body: { inline_string: Request Header Fields Too Large }
                    - ${sign_in_replies...}

                # No query and no credential: either may hold a secret.
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          time: "%START_TIME%"
                          request_id: "%REQ(x-request-id)%"
                          source: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
                          method: "%REQ(:method)%"
                          path: "%PATH(NQ:ORIG_OR_PATH)%"
                          status: "%RESPONSE_CODE%"
                          detail: "%RESPONSE_CODE_DETAILS%"
                          duration_ms: "%DURATION%"
                          tollbook: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz)%"

  clusters:
    - name: tollbook
      type: ${tollbook.discovery}
      dns_lookup_family: V4_PREFERRED
      load_assignment: ${tollbook.endpoints}
      transport_socket: ${tollbook.tls}
      connect_timeout: 2s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              # A gate that hangs then fails its checks soon, even those that may wait for minutes.
              connection_keepalive:
                interval: 2s
                timeout: ${check_timeout}
      # A gate that is told to stop reports NOT_SERVING for some seconds (TOLLBOOK_DRAIN) first.
      health_checks: &gate-health
        - grpc_health_check:
            authority: ${tollbook.authority}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 2s
          healthy_threshold: 1
          unhealthy_threshold: 1
      # A gate that dies is left out at once, until its health check passes. Without this a retry
      # could go to it again, since Envoy ignores `retry_host_predicate` for gRPC services.
      outlier_detection: &gate-outliers
        split_external_local_origin_errors: true
        consecutive_local_origin_failure: 2
        max_ejection_percent: 100
        enforcing_consecutive_5xx: 0
        enforcing_success_rate: 0
        enforcing_local_origin_success_rate: 0
      common_lb_config: &gate-balancing
        # Unready gates are asked only when none is ready, as they still admit public routes.
        healthy_panic_threshold: { value: 1 }
        # By default a gate that stops just after another came back stays in use for up to a second.
        update_merge_window: 0s
      # Above the gate's own limit, so that it is the gate that sheds load, and counts it.
      circuit_breakers: &gate-breakers
        thresholds:
          - { max_requests: 50000, max_pending_requests: 50000, max_retries: 50000 }

    # The same gates, for the requests that they follow. Those stay open, and must never crowd out checks.
    - name: tollbook_follow
      type: ${tollbook.discovery}
      dns_lookup_family: V4_PREFERRED
      load_assignment: ${tollbook.follow_endpoints}
      transport_socket: ${tollbook.tls}
      connect_timeout: 2s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              max_concurrent_streams: 1000
              # The streams of a gate that hangs, or is cut off, end within 10 seconds.
              connection_keepalive: { interval: 3s, timeout: 6s }
      health_checks: *gate-health
      outlier_detection: *gate-outliers
      common_lb_config: *gate-balancing
      circuit_breakers: *gate-breakers

    # The backends. Those named `…grpc` are the same ones over HTTP/2, which gRPC needs.
    - ${backend_clusters...}
