//! Kubernetes, with its real control plane and real containers. `cargo xtask matrix` adds a real kubelet.

mod chart;
mod node;
mod pods;
