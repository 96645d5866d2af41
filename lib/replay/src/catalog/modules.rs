//! What is known of each module's file: its build id, and where its functions are defined.

use super::SlotCatalog;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use trtools_binary::build_id;
use trtools_format::pattern::Definitions;
use trtools_format::trace::OriginLog;

/// The file of an executable or library.
#[derive(Default)]
pub struct ModuleFile {
    /// As its process knows it.
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
}

impl ModuleFile {
    /// The one that is at `path` now.
    pub fn at(path: String) -> Self {
        let build_id = build_id::at(path.as_ref());
        Self { path, build_id }
    }

    /// One that has been opened through its process, if that could be done.
    pub fn opened(path: String, file: Option<std::fs::File>) -> Self {
        let build_id = file.and_then(build_id::in_file);
        Self { path, build_id }
    }
}

#[derive(Clone, Default)]
pub(super) struct Files {
    origin: OriginLog,
    /// By path: the latest build's id and definitions.
    known: FxHashMap<Arc<str>, (Option<String>, Arc<Definitions>)>,
}

impl Files {
    pub fn add(
        &mut self,
        ModuleFile { path, build_id }: ModuleFile,
    ) -> (Arc<str>, Arc<Definitions>) {
        let path = Arc::<str>::from(path);
        // The patcher sends a table for each batch of a module's functions.
        if let Some((_, definitions)) = self.known.get(&path).filter(|it| it.0 == build_id) {
            return (path, definitions.clone());
        }
        build_id
            .iter()
            .for_each(|id| self.origin.note_module(&path, id));
        let definitions = Arc::new(Definitions::of(&path, build_id.as_slice()));
        self.known
            .insert(path.clone(), (build_id, definitions.clone()));
        (path, definitions)
    }
}

impl SlotCatalog {
    /// Has the build ids of the modules that are yet to come written to the trace.
    pub fn note_modules_in(&mut self, origin: &OriginLog) {
        self.files.origin = origin.clone();
    }

    /// Where the functions of the module with this path are defined.
    pub fn definitions(&self, module: &str) -> Option<Arc<Definitions>> {
        Some(self.files.known.get(module)?.1.clone())
    }
}
