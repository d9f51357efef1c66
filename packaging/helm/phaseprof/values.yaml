# docs/kubernetes.md explains these.

image:
  # Where you have put the image that `cargo xtask package` makes.
  repository: ""
  # By default the chart's own version.
  tag: ""
  pullSecrets: []

agent:
  # The keys of agent.toml. The chart adds its paths, [kubernetes], and its collector as a receiver.
  config:
    rule_sets: [services]
    environment_attributes: true
    metrics_listen: 0.0.0.0:4243
  # A Secret whose keys become files in /etc/phaseprof/secret, for `token_file` and `ca_file`.
  secret: ""
  # Add SYS_RESOURCE for nodes before Linux 5.11.
  capabilities:
    - BPF
    - PERFMON
    - SYS_PTRACE
    - CHECKPOINT_RESTORE
    - DAC_READ_SEARCH
    - SYSLOG
    - LEASE
    # Only for [[type.phase]], and where kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
    - SYS_ADMIN
  resources:
    requests: { cpu: 20m, memory: 128Mi }
    # Above the agent's own `memory_budget`.
    limits: { memory: 768Mi }
  nodeSelector:
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
  tolerations:
    - operator: Exists

collector:
  enabled: true
  retention: 30d
  # The oldest data goes beyond this. Keep it below the volume's size.
  maxSize: 16GiB
  volume:
    size: 20Gi
    # By default the cluster's own.
    storageClass: ""
  # A Secret with the keys `write` and `read`, each one token. By default the chart makes one.
  tokenSecret: ""
  # More flags of `phaseprof collect`.
  flags: []
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector:
    kubernetes.io/os: linux
    kubernetes.io/arch: amd64
  tolerations: []
