//! The core's [`App`] for a web worker. Questions and replies are JSON.

use inferplan::app::App;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// The worker defines both, in web/app/worker.ts.
    #[wasm_bindgen(js_namespace = host, js_name = cellDone)]
    fn cell_done(cells: usize);
    #[wasm_bindgen(js_namespace = host)]
    fn panicked(message: &str);
}

#[wasm_bindgen]
#[derive(Default)]
pub struct Core(App);

#[wasm_bindgen]
impl Core {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        std::panic::set_hook(Box::new(|panic| panicked(&panic.to_string())));
        Self::default()
    }

    pub fn form(&self) -> Result<String, JsError> {
        Ok(App::form()?)
    }

    pub fn give(&mut self, path: &str, bytes: Vec<u8>) {
        self.0.give(path, bytes);
    }

    pub fn recognise(&self, name: &str, bytes: &[u8]) -> Result<String, JsError> {
        Ok(App::recognise(name, bytes)?)
    }

    pub fn ask(&mut self, question: &str) -> Result<String, JsError> {
        Ok(self.0.ask(question, &cell_done)?)
    }

    pub fn detail(&mut self, question: &str, index: usize) -> Result<Option<String>, JsError> {
        Ok(self.0.detail(question, index)?)
    }

    pub fn csv(&mut self, question: &str) -> Result<String, JsError> {
        Ok(self.0.csv(question)?)
    }

    #[wasm_bindgen(js_name = savedFiles)]
    pub fn saved_files(&mut self, question: &str) -> Result<String, JsError> {
        Ok(self.0.saved_files(question)?)
    }
}
