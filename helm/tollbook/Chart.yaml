apiVersion: v2
name: tollbook
description: External authorization for Envoy and Istio that commits an audit row before it answers
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [envoy, istio, authorization, audit, ext-authz]
