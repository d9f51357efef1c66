//! Annotations and snapshots, from the library through the kernel to the reports.

mod kinds;
mod rig;
mod safety;
mod snapshots;
