//! What the page can select requests by. Samples that agree in it share an entry.

use profiler_proto::Numbered;

use super::document::Request;
use crate::Sample;

/// The samples of later ones cannot be selected so.
const MOST_REQUESTS: usize = 100_000;

pub struct Requests {
    entries: Numbered<Request>,
    pub left_out: u64,
    pub bytes: usize,
}

impl Default for Requests {
    fn default() -> Self {
        Self { entries: Numbered::from_iter([Request::default()]), left_out: 0, bytes: 0 }
    }
}

impl Requests {
    /// 0 stands for none.
    pub fn index_of(&mut self, sample: &Sample<'_>) -> u32 {
        let request = Request {
            trace: sample.trace_id().unwrap_or_default(),
            values: sample
                .values()
                .into_iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
            within: sample.within().map(|(name, ns)| (name.into(), ns)).collect(),
        };
        if let Some(index) = self.entries.get_index_of(&request) {
            return index as u32;
        }
        if self.entries.len() > MOST_REQUESTS {
            self.left_out = self.left_out.saturating_add(sample.count);
            return 0;
        }
        let texts = request
            .values
            .iter()
            .chain(request.within.iter().map(|(name, _)| name))
            .chain([&request.trace]);
        self.bytes += size_of::<Request>()
            + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>();
        self.entries.insert_full(request).0 as u32
    }

    pub fn finish(self) -> Vec<Request> {
        Vec::from_iter(self.entries)
    }
}
