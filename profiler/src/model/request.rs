//! What a thread works for, as the kernel found it beside the region's state.

/// The names and labels that begin so are the libraries' own.
///
/// A task that moves between threads has this before the name of its interval. It also carries a value of
/// that name, which is the interval's start, so that its samples can be told from other tasks'.
pub const TASK_PREFIX: &str = "phaseprof.task/";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// 0 for none.
    pub trace_id: u128,
    pub span_id: u64,
    pub labels: Vec<(String, String)>,
    pub labels_left_off: u16,
    /// The address of a label's text that was not resident, or 0.
    pub unread_label: u64,
}
