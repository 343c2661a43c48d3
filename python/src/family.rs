//! The socket at which this process's children attach to its stores in memory.

use pyo3::prelude::*;

use crate::engine::Engine;
use crate::fork::Unforked;

#[pyclass(frozen, module = "kermes._native")]
pub struct Family(Unforked<kermes::share::Family>);

#[pymethods]
impl Family {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Unforked::new(kermes::share::Family::start()?)))
    }

    #[getter]
    fn address(&self) -> &str {
        self.0.address()
    }

    #[getter]
    fn is_here(&self) -> bool {
        self.0.origin.is_here()
    }

    #[staticmethod]
    fn default_name(port: u16) -> String {
        kermes::share::Family::default_name(port)
    }

    fn default_engine(&self, port: u16) -> PyResult<Engine> {
        self.0.origin.check()?;
        Ok(Engine::of(self.0.default_store(port)))
    }

    fn offer(&self, engine: &Engine) -> PyResult<String> {
        self.0.origin.check()?;
        Ok(self.0.offer(&engine.store()?))
    }
}
