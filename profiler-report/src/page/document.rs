//! What the page shows. `web/src/model/document.ts` is the same in TypeScript, and explains it.

use std::io::{self, BufWriter, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use super::sources::Source;
use crate::Kind;
use crate::diff::{Diff, Gate, Scale};
use crate::frames::{Level, Role};

const BUNDLE: &str = include_str!("page.html");
const PLACE: &str = "@DOCUMENT@";

/// The page with no profile in it. It asks `v1/page` and `v1/labels`, beside its own address.
pub fn collector_html() -> String {
    BUNDLE.replacen(PLACE, "", 1)
}

/// Times are milliseconds from `start_unix_ms`.
#[derive(Debug, Serialize)]
pub struct Document {
    pub(super) title: String,
    pub(super) baseline: Option<String>,
    pub(super) judgement: Option<Judgement>,
    pub(super) start_unix_ms: f64,
    pub(super) duration_ms: f64,
    pub(super) frames: Level,
    pub(super) functions: Functions,
    pub(super) files: Vec<String>,
    pub(super) places: Places,
    pub(super) tree: Tree,
    pub(super) sources: Vec<(String, Source)>,
    pub(super) by: Option<String>,
    pub(super) processes: Vec<Process>,
    pub(super) threads: Vec<Thread>,
    pub(super) contexts: Vec<Context>,
    pub(super) requests: Vec<Request>,
    pub(super) requests_left_out: u64,
    pub(super) samples: Samples,
    pub(super) load: Option<Samples>,
    pub(super) markers: Vec<Marker>,
    pub(super) markers_left_out: u64,
    pub(super) hangs: Vec<Hang>,
    pub(super) lost: Vec<Loss>,
}

impl Document {
    /// A comparison opens on the measure and the scale that `diff` used, with its gate's verdict.
    pub fn judged_by(self, diff: &Diff, gate: Option<&Gate>, kind: Kind) -> Self {
        let divisors = [diff.a.divisor, diff.b.divisor];
        let given = |label, per: &str| Some(Given { label, per: per.into(), divisors });
        let (scale, given) = match &diff.scale {
            Scale::Time => ("time", None),
            Scale::Share => ("share", None),
            Scale::Rate => ("given", given("By rate".into(), "second")),
            Scale::Marker(name) => ("given", given(format!("Per {name}"), name)),
        };
        let judgement = Judgement {
            measure: kind.into(),
            scale,
            given,
            gate: gate.map(|gate| Verdict { passed: gate.passed, limit: gate.limit.0 }),
        };
        Self { judgement: Some(judgement), ..self }
    }

    pub fn write_json(&self, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        serde_json::to_writer(&mut output, self)?;
        output.flush()
    }

    /// One file that needs nothing else. The document is in base64, so no name can end its element.
    pub fn write_html(&self, mut output: impl Write) -> io::Result<()> {
        let (before, after) = BUNDLE.split_once(PLACE).expect("the bundle has a place for it");
        output.write_all(before.as_bytes())?;
        {
            let text = EncoderWriter::new(&mut output, &STANDARD);
            let mut packed = GzEncoder::new(text, Compression::new(3));
            self.write_json(&mut packed)?;
            packed.finish()?.finish()?;
        }
        output.write_all(after.as_bytes())?;
        output.flush()
    }
}

#[derive(Debug, Serialize)]
pub struct Judgement {
    measure: Measure,
    scale: &'static str,
    given: Option<Given>,
    gate: Option<Verdict>,
}

#[derive(Debug, Serialize)]
struct Given {
    label: String,
    per: String,
    divisors: [f64; 2],
}

#[derive(Debug, Serialize)]
struct Verdict {
    passed: bool,
    limit: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionKind {
    User,
    Kernel,
    Jit,
    Unnamed,
    Note,
}

/// In the order of their names.
#[derive(Debug, Default, Serialize)]
pub struct Functions {
    pub name: Vec<String>,
    pub module: Vec<String>,
    pub file: Vec<String>,
    pub kind: Vec<FunctionKind>,
}

#[derive(Debug, Default, Serialize)]
pub struct Places {
    pub function: Vec<u32>,
    pub file: Vec<u32>,
    pub line: Vec<u32>,
    pub role: Vec<Role>,
}

/// In preorder.
#[derive(Debug, Default, Serialize)]
pub struct Tree {
    pub depth: Vec<u32>,
    pub place: Vec<u32>,
    pub inlined: Vec<u8>,
}

#[derive(Debug, Serialize)]
pub struct Process {
    pub key: String,
    pub r#type: String,
    pub pid: Option<u32>,
    pub name: String,
    pub host: String,
    pub end: f64,
    pub phases: Vec<Phase>,
}

#[derive(Debug, Serialize)]
pub struct Phase {
    pub name: String,
    pub time: f64,
}

#[derive(Debug, Serialize)]
pub struct Thread {
    pub key: String,
    pub process: u32,
    pub tid: Option<u32>,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Cpu,
    OffCpu,
    Idle,
    Hang,
    Resident,
    Allocated,
    Live,
}

impl From<Kind> for Measure {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Cpu => Self::Cpu,
            Kind::OffCpu => Self::OffCpu,
            Kind::Resident => Self::Resident,
            Kind::Allocated => Self::Allocated,
            Kind::Live => Self::Live,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Context {
    pub thread: u32,
    pub measure: Measure,
    pub phase: String,
    pub activities: Vec<String>,
    pub stack_end: String,
    pub ordered: bool,
    pub baseline: bool,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Request {
    pub trace: String,
    pub values: Vec<String>,
    pub within: Vec<(String, u64)>,
}

#[derive(Debug, Default, Serialize)]
pub struct Samples {
    pub context: Vec<u32>,
    pub request: Vec<u32>,
    pub node: Vec<u32>,
    pub start: Vec<f64>,
    pub end: Vec<f64>,
    pub count: Vec<u64>,
    pub weight: Vec<f64>,
    pub squares: Vec<f32>,
}

#[derive(Debug, Serialize)]
pub struct Marker {
    pub thread: u32,
    pub start: f64,
    pub end: f64,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct Hang {
    pub thread: u32,
    pub start: f64,
    pub end: f64,
}

#[derive(Debug, Serialize)]
pub struct Loss {
    pub reason: String,
    pub unit: &'static str,
    pub count: u64,
    pub baseline: bool,
}
