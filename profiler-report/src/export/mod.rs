//! Other tools' formats. Each is a [`Visitor`](crate::Visitor).

pub mod folded;
pub mod jsonl;
