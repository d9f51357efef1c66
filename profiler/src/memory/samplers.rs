//! Finds the samplers that jemalloc and tcmalloc have of their own. While one is on, only the calls that it
//! has chosen need probes.

use object::elf::SHT_SYMTAB;
use profiler_common::memory::call;

use crate::host::files::elf::Elf;
use crate::runtimes::code_bias;
use crate::runtimes::symbols::Symbols;

/// As C programs, and Rust programs with and without a prefix of their own, have jemalloc's inner names.
const JEMALLOC: [&str; 3] = ["je_", "_rjem_je_", "_rjem_"];
const JEMALLOC_NAMES: [&str; 5] = [
    "prof_malloc_sample_object",
    "large_prof_info_get",
    "lg_prof_sample",
    "opt_prof",
    "prof_active_state",
];
/// A compiler may have put `.constprop.0` after a function's.
const TCMALLOC_NAMES: [&str; 3] = [
    "_ZL19DoSampledAllocationm",
    "_ZN12_GLOBAL__N_1L13do_free_pagesEPN8tcmalloc4SpanEPv",
    "_ZN61FLAG__namespace_do_not_use_directly_use_DECLARE_int64_instead31FLAGS_tcmalloc_sample_parameterE",
];
/// A finer one would be hardly cheaper than probes on every call.
const PERIODS: std::ops::Range<u64> = 4 << 10..1 << 40;

/// Functions are addresses as the file counts them, each with its [`call`].
pub struct Sampler {
    pub samples: (u32, u64),
    pub frees: (u32, u64),
    /// Variables are counted from where the file would begin by its code's mapping.
    period: u64,
    is_logarithm: bool,
    switches: Vec<u64>,
}

/// Whether our own environment, which a command inherits, asks for one.
pub fn is_asked_for() -> bool {
    let value = |name| std::env::var(name).unwrap_or_default();
    ["MALLOC_CONF", "_RJEM_MALLOC_CONF"]
        .iter()
        .any(|name| value(name).split(',').any(|it| it == "prof:true"))
        || value(&"TCMALLOC_SAMPLE_PARAMETER").parse().is_ok_and(|it| PERIODS.contains(&it))
}

impl Sampler {
    pub fn find(elf: &Elf<'_>) -> Option<Self> {
        let jemalloc = JEMALLOC.map(|prefix| JEMALLOC_NAMES.map(|name| format!("{prefix}{name}")));
        let names =
            Vec::from_iter(jemalloc.iter().flatten().map(String::as_str).chain(TCMALLOC_NAMES));
        let (symbols, bias) = (Symbols::read(elf, SHT_SYMTAB, &names).ok()?, code_bias(elf)?);
        let address =
            |name: &str| symbols.address(name).or(symbols.address(&format!("{name}.constprop.0")));
        let variable = |name: &str| Some(address(name)?.wrapping_add(bias));
        let of_jemalloc = |[samples, frees, period, built, active]: &[String; 5]| {
            Some(Self {
                samples: (call::SAMPLED_BLOCK, address(samples)?),
                frees: (call::OLD_EXTENT, address(frees)?),
                period: variable(period)?,
                is_logarithm: true,
                switches: vec![variable(built)?, variable(active)?],
            })
        };
        jemalloc.iter().find_map(of_jemalloc).or_else(|| {
            let [samples, frees, period] = TCMALLOC_NAMES;
            Some(Self {
                samples: (call::SAMPLED_SIZE, address(samples)?),
                frees: (call::OLD_SPAN, address(frees)?),
                period: variable(period)?,
                is_logarithm: false,
                switches: Vec::new(),
            })
        })
    }

    /// In bytes, if it is on. `read` gives the word of a variable.
    pub fn period(&self, read: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let is_on = self.switches.iter().all(|it| read(*it).is_some_and(|word| word as u8 != 0));
        let period = read(self.period).filter(|_| is_on)?;
        let period =
            if self.is_logarithm { 1u64.checked_shl(period.try_into().ok()?)? } else { period };
        PERIODS.contains(&period).then_some(period)
    }
}
