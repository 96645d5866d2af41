//! What `/proc` says about processes, threads and the machine, on any architecture.
//! The tools read `/proc` only through this crate.
//!
//! A thread may end at any moment, so one that is gone is rarely an error here.
//! Names and paths are bytes, since a program may give itself any.

mod descriptors;
mod machine;
mod maps;
mod namespaces;
mod process;
mod refusal;
mod root;
mod stat;
mod status;
mod thread;

pub use descriptors::{Mount, OpenFile};
pub use machine::{
    abstract_sockets, counter_is_steady, kernel_version, latest_id, online_cpus, processes,
};
pub use maps::{
    Mapping, file_at, mapping_at, mappings, open_mapped_file, open_own_mapping, process_mappings,
    segment_start,
};
pub use namespaces::{OwnIds, namespace, open_namespace, own_ids, shares_namespace, shows_our_ids};
pub use process::{
    address_space_limit, auxiliary_value, auxiliary_vector, children, descends_from, environment,
    executable, free_descriptors, has_memory, living_thread, lock_limit, name_if_running,
    open_memory, own_descriptor_target, own_descriptors, parent, path_seen_by,
    processes_with_variable, reopen, start_time, threads,
};
pub use refusal::{can_read_any_process, ptrace_scope, why_memory_is_closed, why_untraceable};
pub use root::Root;
pub use stat::{Stat, number, own_stat, user_time};
pub use status::{
    Disposition, disposition, has_ended, is_asleep, process_of, signal_bit, status_bits,
    status_field, status_number, status_numbers, tracer_of,
};
pub use thread::{Thread, ThreadFiles};

/// The entries of a folder whose names are numbers.
fn numbers_in<T: std::str::FromStr>(folder: &str) -> Vec<T> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    (entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())).collect()
}
