//! `inferplan._core`: carries calls and their answers between Python and the core, as text.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    inferplan,
    BadInput,
    PyValueError,
    "An argument, or a file that one names, must be changed."
);
pyo3::create_exception!(
    inferplan,
    Failed,
    PyRuntimeError,
    "Something other than the input went wrong, such as a full disk."
);

fn raised(error: inferplan::Error) -> PyErr {
    match error {
        inferplan::Error::BadInput(message) => BadInput::new_err(message),
        other => Failed::new_err(other.to_string()),
    }
}

#[pymodule]
mod _core {
    use std::ffi::OsString;
    use std::path::PathBuf;
    use std::time::Duration;

    use inferplan::embedded::{self, Job};
    use pyo3::prelude::*;

    use super::raised;
    #[pymodule_export]
    use super::{BadInput, Failed};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

    #[pyclass(frozen, module = "inferplan._core")]
    struct Reply(embedded::Reply);

    #[pymethods]
    impl Reply {
        fn render(&self, py: Python, format: &str) -> PyResult<String> {
            py.detach(|| self.0.render(format)).map_err(raised)
        }

        fn page(&self, py: Python) -> PyResult<Option<String>> {
            py.detach(|| self.0.page()).map_err(raised)
        }

        fn save(&self, py: Python, folder: PathBuf) -> PyResult<()> {
            py.detach(|| self.0.save(&folder)).map_err(raised)
        }

        fn shortfall(&self) -> Option<String> {
            self.0.shortfall()
        }

        fn warnings(&self) -> Vec<String> {
            self.0.warnings.clone()
        }
    }

    /// A signal handler that raises drops the job, which stops its search.
    #[pyfunction]
    fn ask(py: Python, call: &str) -> PyResult<Reply> {
        let mut job = Job::start(call).map_err(raised)?;
        loop {
            let waiting = &mut job;
            if let Some(reply) = py.detach(move || waiting.wait(BETWEEN_SIGNAL_CHECKS)) {
                return reply.map(Reply).map_err(raised);
            }
            py.check_signals()?;
        }
    }

    #[pyfunction]
    fn vocabulary() -> String {
        embedded::vocabulary()
    }

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| embedded::run_arguments(arguments))
    }
}
