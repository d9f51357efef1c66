apiVersion: v2
name: phaseprof
description: An always-on sampling profiler for every node, and its collector
type: application
version: 0.2.0
appVersion: 0.2.0
# For `appArmorProfile`.
kubeVersion: ">=1.30.0-0"
