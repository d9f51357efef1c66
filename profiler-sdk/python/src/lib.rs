//! The plain calls for Python. `phaseprof/_native.pyi` describes them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

#[pyclass(frozen, module = "phaseprof")]
struct Name(phaseprof::Name);

#[pymethods]
impl Name {
    #[new]
    fn new(text: AnyName) -> Self {
        Self(text.0)
    }
}

/// A `Name` or a `str`.
struct AnyName(phaseprof::Name);

impl FromPyObject<'_, '_> for AnyName {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(match object.cast::<Name>() {
            Ok(name) => name.get().0,
            Err(_) => phaseprof::Name::new(object.extract::<Text>()?.0),
        }))
    }
}

/// Any `str`, even one with the lone surrogates of an undecodable file name.
struct Text(String);

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast::<PyString>()?.to_string_lossy().into_owned()))
    }
}

/// An id of `N` bytes: an `int` as OpenTelemetry has it, `bytes`, or a `str` of hex digits.
struct Id<const N: usize>([u8; N]);

impl<const N: usize> FromPyObject<'_, '_> for Id<N> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let of_number = |number: u128| {
            let bytes = number.to_be_bytes();
            bytes
                .split_last_chunk()
                .filter(|(rest, _)| rest.iter().all(|byte| *byte == 0))
                .map(|(_, id)| *id)
        };
        let id = if let Ok(bytes) = object.cast::<PyBytes>() {
            bytes.as_bytes().try_into().ok()
        } else if let Ok(text) = object.cast::<PyString>() {
            u128::from_str_radix(&text.to_string_lossy(), 16).ok().and_then(of_number)
        } else {
            object.extract().ok().and_then(of_number)
        };
        id.map(Self).ok_or_else(|| {
            PyValueError::new_err(format!(
                "this id must be {N} bytes, or an int or hex digits that fit them"
            ))
        })
    }
}

/// Makes a Python function of each library call, and the module that holds them.
macro_rules! export {
    ($($call:ident($($wrapped:ident: $wrapper:ty),* $(; $($plain:ident: $type:ty),*)?) $(-> $result:ty)?;)*) => {
        $(
            #[pyfunction]
            fn $call($($wrapped: $wrapper),* $($(, $plain: $type)*)?) $(-> $result)? {
                phaseprof::$call($($wrapped.0),* $($(, $plain)*)?)
            }
        )*

        #[pymodule]
        fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($call, module)?)?;)*
            module.add_class::<Name>()?;
            // The package has the list of public names.
            module.delattr("__all__")
        }
    };
}

export! {
    now() -> u64;
    set_process_type(process_type: Text);
    set_thread_type(thread_type: Text);
    set_attribute(key: Text, value: Text);
    phase(name: AnyName);
    activity_begin(name: AnyName);
    activity_end(name: AnyName);
    process_activity_begin(name: AnyName);
    process_activity_end(name: AnyName);
    completed(name: AnyName; since_ns: u64);
    set_value(name: AnyName; value: i64);
    get_value(name: AnyName) -> Option<i64>;
    clear_value(name: AnyName);
    set_process_value(name: AnyName; value: i64);
    clear_process_value(name: AnyName);
    set_span(trace_id: Id<16>, span_id: Id<8>);
    get_span() -> Option<phaseprof::SpanIds>;
    clear_span();
    mark(name: AnyName);
    mark_interval(name: AnyName; start_ns: u64, end_ns: u64);
}
