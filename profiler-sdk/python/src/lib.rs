//! The plain calls for Python. `phaseprof/_native.pyi` describes them.

use pyo3::prelude::*;
use pyo3::types::PyString;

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
    mark(name: AnyName);
    mark_interval(name: AnyName; start_ns: u64, end_ns: u64);
}
